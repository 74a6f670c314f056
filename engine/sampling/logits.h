// Work on a row of logits that is done on the host, for the requests that ask for it.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "isofuse/generation.h"

namespace isofuse {

// The `count` likeliest tokens, ties going to the lowest id.
std::vector<Alternative> TopAlternatives(std::span<const float> logits, int count,
                                         float log_normalizer);

// The penalties and the bias of one reply, applied in that order.
class LogitAdjuster {
 public:
  static bool IsNeeded(const GenerateOptions& options);

  LogitAdjuster(const GenerateOptions& options, std::span<const TokenId> prompt);

  void Apply(std::span<float> logits) const;
  void CountGenerated(TokenId token) { ++times_generated_[token]; }

 private:
  std::map<TokenId, float> bias_;
  float repetition_;
  float presence_;
  float frequency_;
  absl::flat_hash_map<TokenId, int> times_generated_;  // 0 for tokens of the prompt alone.
};

}  // namespace isofuse
