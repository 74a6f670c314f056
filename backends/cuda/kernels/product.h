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
  // If not null, token i is staged as each of the `copies` tokens listed from places[i * copies].
  const int* places;
  int copies = 1;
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
  Activation partner;  // Of the bottom, in a gate of experts.
  Cache cache;         // Takes the results in place of `out`.
  float* squares;
};

// Where a tiled product whose blocks share out the depth leaves its chains for FinishProduct.
struct SplitChains {
  int ways = 1;
  float4* sums;  // By ChainIndex, with tiles counted through all parts.
};

struct ProductParams {
  static constexpr int kMaxParts = 4;

  constexpr int TilesBefore(int part) const {
    int tiles = 0;
    for (int i = 0; i < kMaxParts; ++i) tiles += i < part ? parts[i].matrix.tiles() : 0;
    return tiles;
  }

  // A chain of eight tokens is one float4 for each lane.
  constexpr size_t ChainIndex(int tile, int segment, int token) const {
    const size_t chains = static_cast<size_t>(tile) * SegmentsOf(input.depth).count + segment;
    return (chains * RoundUp(tokens, staged.tile_tokens) + token) * (kWarpSize / 8);
  }
  constexpr size_t split_bytes() const {
    return sizeof(float4) * ChainIndex(TilesBefore(part_count), 0, 0);
  }

  int tokens;
  const TokenRow* rows;
  ProductInput input;
  StagedInput staged;
  SplitChains split;
  int part_count;
  ProductPart parts[kMaxParts];
};

inline constexpr int kMaxStreamedTokens = 16;
inline constexpr int kMaxTileTokens = 128;

// Whether the streamed kernel can stage a lone token of this depth by itself.
bool StagesItself(const ProductInput& input, const Hardware& hardware);

// Picks the kernel by filling in the shapes of `staged` and `split`. The former has no tokens if
// the product stages its own input.
void ChooseKernel(ProductParams& params, const Hardware& hardware);

// The part of that choice for many tokens: the tiles and the split that finish soonest.
void ChooseTiles(ProductParams& params, const Hardware& hardware);

// The most that any product's chains take.
size_t MaxSplitBytes(const Hardware& hardware);

Launch StageInput(const ProductInput& input, int tokens, const StagedInput& staged,
                  const Hardware& hardware);
Launch StreamedProduct(const ProductParams& params, const Hardware& hardware);
Launch TiledProduct(const ProductParams& params, const Hardware& hardware);
Launch FinishProduct(const ProductParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
