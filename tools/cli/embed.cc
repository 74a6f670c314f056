#include <variant>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {
namespace {

void PrintVectors(const Embeddings& vectors, bool json) {
  const auto exactly = [](std::string* line, float x) { absl::StrAppendFormat(line, "%.9g", x); };
  for (size_t i = 0; i < vectors.size(); ++i) {
    Print(json ? Json::Object({{"embedding", Json::Array(vectors[i])}}).Line()
               : absl::StrJoin(vectors[i], " ", exactly) + "\n");
  }
}

void EmbedMany(const Arguments& arguments) {
  const std::vector<std::string> texts = ReadTexts(arguments.retrieval.texts_file);
  const Model model = LoadModel(arguments);
  const Progress progress(texts.size());
  EmbedOptions options = arguments.retrieval.options;
  options.on_progress = [&](size_t done) { progress.Show(done); };
  const Stopwatch stopwatch;
  const Embeddings vectors = Must(model.Embed(texts, options));
  const double seconds = stopwatch.seconds();
  Progress::Erase();
  PrintVectors(vectors, arguments.json);
  Note(absl::StrFormat("%d texts (%d tokens) in %.3f s on %s", texts.size(), vectors.tokens,
                       seconds, Describe(model.info().device)));
}

}  // namespace

void RunEmbed(const Arguments& arguments) {
  if (!arguments.retrieval.texts_file.empty()) return EmbedMany(arguments);
  const Prompt input = ReadPrompt(arguments.input);
  const Model model = LoadModel(arguments);
  const EmbedOptions& options = arguments.retrieval.options;
  const auto* ids = std::get_if<std::vector<TokenId>>(&input);
  PrintVectors(Must(ids != nullptr ? model.EmbedTokens({ids, 1}, options)
                                   : model.Embed({&std::get<std::string>(input), 1}, options)),
               arguments.json);
}

}  // namespace isofuse::tools::cli
