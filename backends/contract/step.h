// What one run of a program works on: a ragged batch of tokens over paged state.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace isofuse {

using TokenId = int32_t;
using PageId = int32_t;

// Stands for the token chosen for `output` of the step before, which may still be running. That
// lets the next step be queued before the host has seen the token.
constexpr TokenId ChosenFor(int output) { return -1 - output; }
constexpr int OutputOf(TokenId pending) { return -1 - pending; }

// A sequence's pages in one of the plan's groups, up to the last position of a run. Those that the
// run has no need of may be kNoPage (see StateGroup). In a checkpointed group, the run writes the
// pages that it has from its first position on, and must have the last.
using PageTable = std::vector<PageId>;
inline constexpr PageId kNoPage = -1;

// Consecutive tokens of one sequence. A step's rows are the tokens of its runs, in order. No run
// reads a page that another run of the step writes.
struct TokenRun {
  int first_position = 0;
  std::vector<TokenId> tokens;
  std::vector<PageTable> pages;  // By group.
  // Further pages of the checkpointed group, for the state after each of the tokens that come just
  // before the last. With them, a sequence can take back guesses.
  PageTable trail = {};

  // The page of the trail for the token at `position`, if it has one.
  PageId TrailAt(int position) const {
    const auto index = position - first_position + 1 - std::ssize(tokens) + std::ssize(trail);
    return index >= 0 && index < std::ssize(trail) ? trail[index] : kNoPage;
  }
};

// The filters apply in this order, each to what the one before kept (see
// backends/contract/sampling.h).
struct Sampling {
  float temperature = 0;  // 0 takes the largest logit.
  int32_t top_k = 0;      // 0 keeps all.
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;
};

inline constexpr int kMaxAlternatives = 32;

// A row whose logits are wanted.
struct Output {
  int row = 0;
  Sampling sampling;
  std::optional<TokenId> forced;  // Report this token, in place of sampling one.
  int ahead = 0;                  // Draw with the noise of so many positions after the row's.
  int alternatives = 0;           // How many of the likeliest tokens to report.
};

struct Step {
  int rows() const {
    size_t total = 0;
    for (const TokenRun& run : runs) total += run.tokens.size();
    return static_cast<int>(total);
  }

  std::vector<TokenRun> runs;
  std::vector<Output> outputs;
  // An index into Graph::entries. With fixed rows, a step has no tokens, and one run at most: that
  // of the sequence whose state it writes.
  int entry = 0;
  bool adjusted = false;  // Whether its sampling waits for Program::Adjust.
};

// A token's log-probability is its logit - log_normalizer: before adjustments, temperature and
// filters. If an adjustment bans every token, the choice is token 0, with -infinity.
struct Choice {
  TokenId token;
  float logprob;
  float log_normalizer;
};

struct RankedToken {
  TokenId token;
  float logprob;
};

struct StepResult {
  std::vector<Choice> choices;  // One for each output, if the graph samples.
  // In order. A row is faulty if a query, key, value or logit of it is not finite, or is more than
  // attention can hold. From there on its sequence's results are void, but no other's.
  std::vector<int> faulty_rows;
  // If any output asks for them, kMaxAlternatives places for each output, the likeliest first.
  std::vector<RankedToken> alternatives = {};
};

}  // namespace isofuse
