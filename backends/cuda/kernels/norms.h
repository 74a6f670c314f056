// Norms that stand alone.
#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/rotation.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

// `groups` runs of `width` floats, each treated on its own.
struct Groups {
  int groups;
  int width;
  const float* x;
  float* out;
};

struct RmsNormParams : Groups {
  const float* gain;
  const float* squares;  // Null, or each group's partial sums.
  float epsilon;
  const float* times;  // Null, or what multiplies the result.
};

struct LayerNormParams : Groups {
  const float* gain;
  const float* bias;  // Null for an RMS norm, which takes no mean away either.
  float epsilon;
  // If not null, the rows are x + term, which is kept in `sum`.
  const float* term;
  float* sum;
};

// What is left of a product whose heads have norms: a head's rows lie in different blocks, so the
// product cannot finish them.
struct HeadNormParams {
  static constexpr int kMaxParts = 3;

  struct Part {
    int heads;
    const float* x;
    const float* gain;
    float epsilon;
    Rotation rotation;  // Without turns, heads stay as they are.
    float* out;         // May be `x`. Null if they go straight to `cache`, which is then in f16.
    Cache cache;
  };

  constexpr int heads() const { return parts[0].heads + parts[1].heads + parts[2].heads; }

  int tokens;
  int head_size;
  const TokenRow* rows;
  Part parts[kMaxParts];
};

Launch RmsNorm(const RmsNormParams& params, const Hardware& hardware);
Launch LayerNorm(const LayerNormParams& params, const Hardware& hardware);
Launch NormAndRotateHeads(const HeadNormParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
