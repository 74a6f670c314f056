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

// Stamps the time at which the kernels before it had all ended.
Launch MarkEnd();

}  // namespace isofuse::cuda
