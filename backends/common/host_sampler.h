#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/contract/adjustment.h"
#include "backends/contract/step.h"

namespace isofuse {

// Chooses from one row of logits as backends/contract/sampling.h defines; `position` is the row's.
// The row must not be empty, and a forced token must lie in it.
//
// NaN counts as -infinity, and +infinity as the largest float. When every logit is -infinity, the
// choice is token 0 and both logarithms are -infinity.
Choice SampleOnHost(std::span<const float> logits, const Output& output, int32_t position,
                    const Adjustment& adjustment = {});

// The first `count` tokens by rank, less any whose logit is NaN or -infinity.
std::vector<RankedToken> RankOnHost(std::span<const float> logits, int count, float log_normalizer);

}  // namespace isofuse
