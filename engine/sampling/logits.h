// Work on a row of logits that is done on the host, for the requests that ask for it.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "isofuse/generation.h"
#include "models/sampling_defaults.h"

namespace isofuse {

// The `count` likeliest tokens, ties going to the lowest id.
std::vector<Alternative> TopAlternatives(std::span<const float> logits, int count,
                                         float log_normalizer);

// What one reply's options and its model's rules do to logits, in the order of transformers.
class LogitAdjuster {
 public:
  // The options have their defaults filled in.
  static bool IsNeeded(const GenerateOptions& options, const LogitRules& rules);

  // `rules` must outlive this.
  LogitAdjuster(const GenerateOptions& options, const LogitRules& rules,
                std::vector<TokenId> prompt, std::vector<TokenId> end_tokens);

  void Apply(std::span<float> logits) const;
  void CountGenerated(TokenId token);

 private:
  void Penalise(std::span<float> logits) const;
  void Ban(std::span<float> logits) const;
  bool EndsWith(std::span<const TokenId> tokens) const;

  const LogitRules* rules_;
  std::map<TokenId, float> bias_;
  float repetition_;
  float presence_;
  float frequency_;
  std::vector<TokenId> end_tokens_;
  std::vector<TokenId> tokens_;  // The prompt and the reply.
  int generated_ = 0;
  std::map<TokenId, int> times_generated_;
};

}  // namespace isofuse
