#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/cli/replies.h"
#include "tools/cli/requests.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/text.h"

namespace isofuse::tools::cli {
namespace {

// Writes each line's result as soon as those before it are written.
class Results {
 public:
  // Makes room for the next line's result, and returns its place.
  size_t Add(int line, const std::string& id_json) {
    Json::Fields& fields = results_.emplace_back().fields;
    fields.emplace_back("line", line);
    if (!id_json.empty()) fields.emplace_back("id", Json::Verbatim(id_json));
    return results_.size() - 1;
  }

  void Finish(size_t place, const Result<Completion>& outcome, const Model& model) {
    Pending& result = results_[place];
    if (outcome) {
      AddCompletion(*outcome, model, result.fields);
      tokens_ += outcome->tokens.size();
    } else {
      result.fields.emplace_back("error", outcome.error().message());
      ++failed_;
    }
    result.finished = true;
    ++finished_;
    for (; written_ < results_.size() && results_[written_].finished; ++written_) {
      Print(Json::Object(std::exchange(results_[written_].fields, {})).Line());
    }
  }

  size_t size() const { return results_.size(); }
  size_t finished() const { return finished_; }
  size_t failed() const { return failed_; }
  size_t tokens() const { return tokens_; }

 private:
  struct Pending {
    Json::Fields fields;
    bool finished = false;
  };

  std::vector<Pending> results_;
  size_t written_ = 0;
  size_t finished_ = 0;
  size_t failed_ = 0;
  size_t tokens_ = 0;
};

struct Batch {
  std::vector<Request> requests;
  std::vector<size_t> places;  // Of each request, in `results`.
  Results results;
  int cut_off = 0;
};

Batch ReadBatch(const std::string& file, const Arguments& arguments, const Model& model) {
  const ChatFormat format = ReadChatFormat(arguments.chat);
  Batch batch;
  int number = 0;
  for (const absl::string_view bytes : absl::StrSplit(file, '\n')) {
    ++number;
    BatchLine line{
        .options = arguments.generation, .system = arguments.system, .raw = arguments.raw};
    try {
      const std::string_view text = CheckText({bytes.data(), bytes.size()}, "the line");
      if (text.find_first_not_of(" \t\r") == std::string_view::npos) continue;
      ParseBatchLine(text, line);
      const Prompt prompt =
          AsConversation(line.prompt, line.raw, line.system, model.codec(), format);
      batch.requests.push_back(
          {Encode(prompt, model.codec(), format, {model.info().context, arguments.chat.continues})
               .tokens,
           line.options});
      batch.places.push_back(batch.results.Add(number, line.id_json));
    } catch (const Failure& failure) {
      batch.results.Finish(batch.results.Add(number, line.id_json),
                           Error(ErrorCode::kInvalidInput, failure.what()), model);
    }
  }
  return batch;
}

void Generate(Batch& batch, const Model& model) {
  CallbackFailure failure;
  for (Request& request : batch.requests) request.options.stop_token = failure.token();
  const Progress progress(batch.results.size());
  progress.Show(batch.results.finished());
  model.GenerateBatch(batch.requests, [&](size_t index, const Result<Completion>& outcome) {
    failure.Guard([&] {
      Progress::Erase();
      if (outcome && IsJsonCutOff(*outcome, batch.requests[index].options)) ++batch.cut_off;
      batch.results.Finish(batch.places[index], outcome, model);
      progress.Show(batch.results.finished());
    });
  });
  failure.Rethrow();
}

}  // namespace

void RunBatch(const Arguments& arguments) {
  const std::string file = ReadFile(arguments.batch_file);
  if (const size_t first = file.find_first_not_of("\xEF\xBB\xBF \t\r\n");
      first != std::string::npos && file[first] == '[') {
    throw Failure(arguments.batch_file +
                  " is a JSON array; write one object a line, as jq -c '.[]' does");
  }
  const Model model = LoadModel(arguments);
  const Stopwatch stopwatch;
  Batch batch = ReadBatch(file, arguments, model);
  Generate(batch, model);
  const Results& results = batch.results;
  if (results.failed() == results.size()) {
    throw Failure(arguments.batch_file + " has no line that could be answered");
  }
  if (batch.cut_off > 0) {
    Note(absl::StrFormat("The JSON of %d lines was cut off; their finish_reason is \"length\".",
                         batch.cut_off));
  }
  Note(absl::StrFormat("[%d lines, of which %d failed; %d tokens at %.1f tokens/s; %s]",
                       results.size(), results.failed(), results.tokens(),
                       static_cast<double>(results.tokens()) / stopwatch.seconds(),
                       Describe(model.info().device)));
}

}  // namespace isofuse::tools::cli
