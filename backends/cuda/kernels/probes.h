// Kernels that only measure.
#pragma once

#include "backends/cuda/driver/launch.h"

namespace isofuse::cuda {

struct ReadParams {
  const uint4* data;  // All zeros.
  size_t count;
  uint4* sink;
};

Launch ReadMemory(const ReadParams& params, const Hardware& hardware);

// The runtime does not tell sm_90a from sm_90, so MarkEnd's kernel does, by its largest block.
inline constexpr int kWideProductsMark = 2 * kWarpSize;

// Stamps the time at which the kernels before it had all ended.
Launch MarkEnd();

}  // namespace isofuse::cuda
