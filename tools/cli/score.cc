#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>

#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/models.h"
#include "tools/cli/prompt.h"
#include "tools/cli/replies.h"

namespace isofuse::cli {
namespace {

// Writes a float32 matrix in NumPy's format, row by row. An earlier file is left alone until the
// first row comes.
class NpyWriter {
 public:
  NpyWriter(std::string path, size_t rows) : path_(std::move(path)), rows_(rows) {}

  // Returns whether all is well so far.
  bool Add(std::span<const float> row) {
    if (!file_.is_open()) Open(row.size());
    file_.write(reinterpret_cast<const char*>(row.data()),
                static_cast<std::streamsize>(row.size_bytes()));
    if (!file_.flush() && cause_.empty()) cause_ = std::strerror(errno);
    return cause_.empty();
  }

  void Check() const {
    if (!cause_.empty()) throw Failure("cannot write " + path_ + ": " + cause_);
  }

 private:
  void Open(size_t columns) {
    // With the ten bytes before it, this aligns the data to 128.
    constexpr int kHeaderBytes = 118;
    const std::string header = absl::StrFormat(
        "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", rows_, columns);
    file_.open(path_, std::ios::binary);
    file_ << absl::StrFormat("\x93NUMPY%c%c%c%c%-*s\n", 1, 0, kHeaderBytes, 0, kHeaderBytes - 1,
                             header);
  }

  std::string path_;
  size_t rows_;
  std::ofstream file_;
  std::string cause_;
};

struct Scores {
  std::vector<ScoredToken> tokens;
  std::string logits_hash;
};

Scores Score(const Model& model, std::span<const TokenId> tokens, const Arguments& arguments) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  NpyWriter file(arguments.logits_file, tokens.size());
  std::stop_source stop;
  const Progress progress(tokens.size());
  size_t rows = 0;
  const auto on_logits = [&](std::span<const float> logits) {
    XXH3_64bits_update(&hash, logits.data(), logits.size_bytes());
    if (!arguments.logits_file.empty() && !file.Add(logits)) stop.request_stop();
    progress.Show(++rows);
  };
  auto scored = Must(model.StartSession())
                    .Score(tokens, {.top_logprobs = arguments.generation.top_logprobs,
                                    .on_logits = on_logits,
                                    .stop_token = stop.get_token()});
  file.Check();
  return {Must(std::move(scored)), absl::StrFormat("%016x", XXH3_64bits_digest(&hash))};
}

// Not a number if there is no token.
double Perplexity(std::span<const ScoredToken> tokens) {
  double sum = 0;
  for (const ScoredToken& token : tokens) sum += token.logprob;
  return tokens.empty() ? NAN : std::exp(-sum / static_cast<double>(tokens.size()));
}

}  // namespace

void RunScore(const Arguments& arguments) {
  const Prompt prompt = ReadPrompt(arguments.input);
  const ChatFormat format = ReadChatFormat(arguments.chat);
  const Model model = LoadModel(arguments);
  const std::vector<TokenId> tokens = Encode(prompt, model.codec(), format).tokens;
  if (tokens.empty()) throw Failure("the input has no tokens to score");
  const Scores scores = Score(model, tokens, arguments);
  const double perplexity = Perplexity(scores.tokens);
  if (!arguments.json) {
    return Print(Table({{"tokens", std::to_string(tokens.size())},
                        {"perplexity", absl::StrFormat("%.4f", perplexity)},
                        {"logits hash", scores.logits_hash}},
                       "ll"));
  }
  Json::Fields fields = {{"tokens", Json::Array(tokens)}};
  AddLogprobs(scores.tokens, model, fields);
  fields.emplace_back("perplexity", perplexity);
  fields.emplace_back("logits_hash", scores.logits_hash);
  fields.emplace_back("backend", model.info().device.backend);
  Print(Json::Object(fields).Line());
}

}  // namespace isofuse::cli
