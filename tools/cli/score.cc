#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/input.h"
#include "tools/cli/models.h"
#include "tools/cli/replies.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

// How NumPy's format starts a float32 matrix.
std::string NpyHeader(size_t rows, size_t columns) {
  // With the ten bytes before it, this aligns the data to 128.
  constexpr int kHeaderBytes = 118;
  const std::string header = absl::StrFormat(
      "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", rows, columns);
  return absl::StrFormat("\x93NUMPY%c%c%c%c%-*s\n", 1, 0, kHeaderBytes, 0, kHeaderBytes - 1,
                         header);
}

struct Scores {
  std::vector<ScoredToken> tokens;
  std::string logits_hash;
};

Scores Score(const Model& model, std::span<const TokenId> tokens, const Arguments& arguments) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  std::optional<OutputFile> file;
  if (!arguments.logits_file.empty()) file.emplace(arguments.logits_file);
  const Progress progress(tokens.size());
  size_t rows = 0;
  CallbackFailure failure;
  const auto on_logits = [&](std::span<const float> logits) {
    XXH3_64bits_update(&hash, logits.data(), logits.size_bytes());
    failure.Guard([&] {
      if (file && rows == 0) file->Write(NpyHeader(tokens.size(), logits.size()));
      if (file) file->Write({reinterpret_cast<const char*>(logits.data()), logits.size_bytes()});
    });
    progress.Show(++rows);
  };
  auto scored = Must(model.StartSession())
                    .Score(tokens, {.top_logprobs = arguments.generation.top_logprobs,
                                    .on_logits = on_logits,
                                    .stop_token = failure.token()});
  failure.Rethrow();
  Scores scores = {Must(std::move(scored)), absl::StrFormat("%016x", XXH3_64bits_digest(&hash))};
  if (file) file->Commit();
  return scores;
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
  const std::vector<TokenId> tokens =
      Encode(prompt, model.codec(), format, {model.info().context, arguments.chat.continues})
          .tokens;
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

}  // namespace isofuse::tools::cli
