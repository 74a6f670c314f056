#pragma once

#include <array>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backends/contract/step.h"

namespace isofuse {

// Guesses that a text which has begun to repeat an earlier passage will go on doing so.
class Drafter {
 public:
  // Up to `most` tokens that may follow `tokens`: the longer the repetition so far, the more.
  // Between calls, `tokens` may only grow.
  std::vector<TokenId> Guess(std::span<const TokenId> tokens, int most);

 private:
  static constexpr int kGram = 3;

  void ReadLast(std::span<const TokenId> tokens);

  // The position after the latest occurrence of each n-gram.
  absl::flat_hash_map<std::array<TokenId, kGram>, int> ends_;
  int read_ = 0;
  int matched_ = 0;  // This many of the last tokens repeat those just before source_.
  int source_ = 0;
};

}  // namespace isofuse
