// Products of packed weights and activations, with what is fused before and after them.
//
// Two kernels compute the same bits: one streams the weights past a few tokens, the other works in
// tiles for many. For each segment of the depth (graph/plan/reductions.h), both
//   1. scale the token's inputs by a power of two and round them to f16,
//   2. chain the tensor-core steps from zero, unit after unit,
//   3. add the chain, times a factor that undoes the scale and applies the norm, to the total,
// and both share one epilogue.
#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/rotation.h"
#include "backends/cuda/kernels/step_tables.h"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {

struct ProductInput {
  const float* x;
  int depth;
  const OutputRow* outputs;  // If not null, token i is the row of x that output i names.
  // An RMS norm, if `gain` is not null.
  const float* gain;
  const float* squares;
  float epsilon;
};

// Inputs after step 1, for kernels that do not take that step themselves.
struct StagedInput {
  size_t halves_bytes(int depth) const {
    return sizeof(uint16_t) * padded_tokens * RoundUp(depth, kProductUnit);
  }
  size_t factors_bytes() const { return sizeof(float) * kMaxProductSegments * padded_tokens; }

  int padded_tokens;
  int tile_tokens;  // 0 for the streamed kernel.
  // Streamed: [depth / 32][token][t], lane t's B fragments for two steps.
  // Tiled: [token / tile_tokens][depth / 64], and then as WideMma reads it.
  uint4* halves;
  float* factors;  // [segment][token]
};

// One matrix, and what becomes of its results. Each stage is skipped when its pointer is null.
// With a pair_stride of 0, the result is activation(top) * bottom. Otherwise any activation comes
// before the residual.
struct ProductPart {
  PackedMatrix matrix;
  Rotation rotation;
  const float* residual;
  float* out;
  Activation activation;
  Cache cache;  // Takes the results in place of `out`.
  float* squares;
};

struct ProductParams {
  static constexpr int kMaxParts = 4;

  int tokens;
  const TokenRow* rows;
  ProductInput input;
  StagedInput staged;
  int part_count;
  ProductPart parts[kMaxParts];
};

inline constexpr int kMaxStreamedTokens = 32;
inline constexpr int kMaxTileTokens = 128;

// The layout and padding that a product's kernel wants; no tokens when it stages its own input.
StagedInput StagingFor(const ProductParams& params, const Hardware& hardware);

// The width of tile that finishes a product of many tokens soonest.
int ChooseTileTokens(const ProductParams& params, const Hardware& hardware);

Launch StageInput(const ProductInput& input, int tokens, const StagedInput& staged,
                  const Hardware& hardware);
Launch StreamedProduct(const ProductParams& params, const Hardware& hardware);
Launch TiledProduct(const ProductParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
