// Causal attention over the paged cache, in one pass.
//
// Two kernels compute the same bits: one splits the keys of a few rows over all multiprocessors,
// the other walks the keys for tiles of many rows. Both get each piece's state from
// attention_piece.cuh and merge states in the order of graph/plan/reductions.h.
#pragma once

#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

// The query heads that share a cache head are the rows of one tensor-core instruction.
inline constexpr int kMaxQueryGroup = 16;

constexpr bool IsAttentionHeadSize(int size) { return size == 32 || size == 64 || size == 128; }

struct AttentionParams {
  constexpr int heads() const { return keys.heads * group; }

  StepTables tables;
  const float* queries;
  Cache keys;
  Cache values;
  int group;
  float scale;
  float* out;
};

// A row of several spans has their states left here, for MergeSpans.
struct SplitParams : AttentionParams {
  int rows;
  float2* span_weights;  // [span][head]: the maximum and the sum
  float* span_values;    // [span][head][column]
};

Launch SplitAttention(const SplitParams& params, const Hardware& hardware);
Launch MergeSpans(const SplitParams& params, const Hardware& hardware);
Launch TiledAttention(const AttentionParams& params, int tiles);

}  // namespace isofuse::cuda
