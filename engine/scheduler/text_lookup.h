#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "absl/hash/hash.h"
#include "engine/scheduler/proposer.h"

namespace isofuse {

// Follows one text, for the earlier passage that its end repeats.
class Repetition final : public Proposer::Notes {
 public:
  // Up to `most` tokens that may follow `tokens`: the longer the repetition so far, the more.
  // Between calls, `tokens` may only grow.
  std::vector<TokenId> Guess(std::span<const TokenId> tokens, int most);

 private:
  static constexpr int kGram = 3;
  using Gram = std::array<TokenId, kGram>;

  void ReadLast(std::span<const TokenId> tokens);

  // The position after the latest occurrence of each n-gram.
  std::unordered_map<Gram, int, absl::Hash<Gram>> ends_;
  int read_ = 0;
  int matched_ = 0;  // This many of the last tokens repeat those just before source_.
  int source_ = 0;
};

// Guesses that a text which has begun to repeat an earlier passage will go on doing so.
class TextLookup final : public Proposer {
 public:
  explicit TextLookup(double row_cost) : row_cost_(row_cost) {}

  GuessCosts costs() const override { return {.row = row_cost_}; }
  bool runs_ahead() const override { return true; }
  void Propose(std::span<Inquiry> inquiries) override;

 private:
  const double row_cost_;
};

}  // namespace isofuse
