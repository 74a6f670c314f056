// What one run of a program works on: a ragged batch of tokens over a paged KV cache.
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

// Consecutive tokens of one sequence. A step's rows are the tokens of its runs, in order.
struct TokenRun {
  int first_position = 0;
  std::vector<TokenId> tokens;
  std::vector<PageId> pages;  // Page i holds the positions from i * kPageTokens; covers `tokens`.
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

// A row whose logits are wanted.
struct Output {
  int row = 0;
  Sampling sampling;
  std::optional<TokenId> forced;  // Report this token, in place of sampling one.
};

struct Step {
  int rows() const {
    size_t total = 0;
    for (const TokenRun& run : runs) total += run.tokens.size();
    return static_cast<int>(total);
  }

  std::vector<TokenRun> runs;
  std::vector<Output> outputs;
  bool fixed_rows = false;  // Whether the ops on fixed rows run. Only then may `runs` be empty.
};

// A token's log-probability is its logit - log_normalizer: before temperature and filters.
struct Choice {
  TokenId token;
  float logprob;
  float log_normalizer;
};

}  // namespace isofuse
