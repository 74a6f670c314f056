#pragma once

#include "backends/cuda/kernels/step_tables.h"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {

// The table is packed as for a product, so that a model with tied embeddings holds it once.
struct EmbedParams {
  PackedMatrix table;
  int tokens;
  const TokenRow* rows;
  const TokenId* chosen;  // By the step before.

  float* out;
  float* squares;  // May be null.
};

Launch Embed(const EmbedParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
