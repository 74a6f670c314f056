#pragma once

#include "backends/cuda/driver/launch.h"
#include "graph/ops.h"

namespace isofuse::cuda {

struct Im2colParams {
  const float* x;
  int channels;
  ops::Sweep down;
  ops::Sweep across;
  int rows;  // Of the result.
  float* out;
};

Launch Im2col(const Im2colParams& params);

}  // namespace isofuse::cuda
