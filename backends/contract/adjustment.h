// What penalties, biases and schemas do to one row of logits before a token is chosen from it.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/contract/step.h"

namespace isofuse {

// Adds, scales by sign, and adds again. A term of -infinity bans the token.
struct LogitEdit {
  constexpr float operator()(float logit) const {
    const float biased = logit + before;
    return biased * (biased > 0 ? positive_factor : negative_factor) + after;
  }

  TokenId token = 0;
  float before = 0;
  float positive_factor = 1;
  float negative_factor = 1;
  float after = 0;
};

struct Adjustment {
  bool empty() const { return allowed.empty() && edits.empty(); }

  bool Allows(TokenId token) const {
    const size_t word = token / 64;
    return allowed.empty() || (word < allowed.size() && (allowed[word] >> token % 64 & 1) != 0);
  }

  // A bit for each token; those past its end are banned. If it is empty, none is.
  std::vector<uint64_t> allowed;
  std::vector<LogitEdit> edits;  // In order of their tokens, which differ and have logits.
};

}  // namespace isofuse
