#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/weights/seating.h"

namespace isofuse::cuda {

struct FetchParams {
  Seating seating;
  const float* chosen;  // [use]: the expert's number.
  int tokens;
  int uses;
};

// Afterwards Seating::slabs leads to device memory that holds each chosen expert.
Launch FetchExperts(const FetchParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
