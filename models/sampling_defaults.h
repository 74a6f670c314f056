#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/status.h"
#include "models/text/tokenizer.h"

namespace isofuse {

class Settings;

// Added to the logit of the last of `tokens` wherever the others come just before it.
struct SequenceBias {
  std::vector<TokenId> tokens;
  float bias = 0;
};

// The settings that change logits, and for which a request has no option.
struct LogitRules {
  std::optional<int> penalty_window;  // How many of the last tokens count as repeated.
  std::vector<SequenceBias> biases;
  std::vector<TokenId> banned_first;  // As the first token of a reply.
  int no_repeat_ngram_size = 0;
  int min_length = 0;      // No end token before the sequence has this many tokens,
  int min_new_tokens = 0;  // or the reply.
};

// How the model's files say to generate. What they leave out is as in transformers, or for a GGUF
// with a chat template as in llama.cpp.
struct SamplingDefaults {
  float temperature = 0;  // Greedy.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  LogitRules rules;

  // A setting that is not implemented, if there is one: of those that change any reply, and of
  // those that change only sampled ones.
  std::string unsupported;
  std::string unsupported_sampler;
};

absl::StatusOr<SamplingDefaults> ReadSamplingDefaults(Settings& settings);

}  // namespace isofuse
