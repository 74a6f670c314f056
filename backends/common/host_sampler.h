#pragma once

#include <cstdint>
#include <span>

#include "backends/contract/step.h"

namespace isofuse {

// Chooses from one row of logits as backends/contract/sampling.h defines; `position` is the row's.
// The row must not be empty, and a forced token must lie in it.
//
// NaN counts as -infinity, and +infinity as the largest float. When every logit is -infinity, the
// choice is token 0 and both logarithms are -infinity.
Choice SampleOnHost(std::span<const float> logits, const Output& output, int32_t position);

}  // namespace isofuse
