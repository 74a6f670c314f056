// Attention over a cache, in one pass.
//
// Two ways give the same bits: one splits the keys of a few rows over all multiprocessors, the
// other walks the keys for tiles of many rows. Both get each span's state as
// attention_piece.cuh says, and merge states in the order of graph/plan/reductions.h.
#pragma once

#include <optional>
#include <utility>

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

// The query heads that share a cache head are the rows of one tensor-core instruction.
inline constexpr int kMaxQueryGroup = 16;

// Calls visit(size), as a constant, if the kernels are built for heads of `size`.
template <typename Visit>
bool WithHeadSize(int size, Visit visit) {
  const auto among = [&]<int... kSizes>(std::integer_sequence<int, kSizes...>) {
    return ((size == kSizes && (visit(std::integral_constant<int, kSizes>{}), true)) || ...);
  };
  return among(std::integer_sequence<int, 32, 64, 96, 128, 256, 512>{});
}

// Each has kernels of its own, so that decoding a language model pays for nothing else.
enum class AttentionKind : uint8_t {
  kPlain,      // Causal, over the f16 caches of sequences.
  kQuantised,  // Likewise in Q8_0.
  kGeneral,    // In f16, with any of the fields that are marked as general.
};

inline constexpr int kMaxGeneralHead = 256;

// A score is outer * (query . key), or with an `inner`, outer * tanh(inner * (query . key)).
struct ScoreScale {
  float outer;
  float inner;
};

struct AttentionParams {
  constexpr int heads() const { return keys.heads * group; }

  constexpr AttentionKind kind() const {
    if (fixed_keys > 0 || !causal || slopes != nullptr || mask != nullptr)
      return AttentionKind::kGeneral;
    return keys.quantised ? AttentionKind::kQuantised : AttentionKind::kPlain;
  }

  StepTables tables;
  const float* queries;
  Cache keys;
  Cache values;
  int group;
  ScoreScale scale;  // To base 2.
  int window;
  float* out;
  int rows;
  const float* sinks;  // Null, or one for each head.

  // General.
  int fixed_keys;  // 0 for a cache of tokens.
  bool in_arena;   // If so, all rows share the cache, and their work follows from its size alone.
  bool causal;     // If not, all rows of a tile see the fixed keys, or else as far as its first.
  const float* slopes;
  const float* mask;
  int mask_columns;
};

// Calls visit(size, kind), both as constants.
template <typename Visit>
void WithKernelShape(const AttentionParams& params, Visit visit) {
  WithHeadSize(params.keys.head_size, [&](auto size) {
    using enum AttentionKind;
    switch (params.kind()) {
      case kPlain:
        return visit(size, std::integral_constant<AttentionKind, kPlain>{});
      case kQuantised:
        return visit(size, std::integral_constant<AttentionKind, kQuantised>{});
      case kGeneral:
        if constexpr (decltype(size)::value <= kMaxGeneralHead) {
          visit(size, std::integral_constant<AttentionKind, kGeneral>{});
        }
    }
  });
}

// Where the spans of a long row leave their states, in the order in which MergeSpans reads them.
struct SpanStates {
  constexpr float2* Weights(int head, int span) const {
    return weights + static_cast<size_t>(head) * capacity + span;
  }

  // `column` counts through all heads.
  constexpr float* Values(unsigned column, int span) const {
    return values + (static_cast<size_t>(column / kWarpSize) * capacity + span) * kWarpSize +
           column % kWarpSize;
  }

  int capacity;
  float2* weights;  // The base and the sum.
  float* values;
};

// Over a cache in the arena, which must not be causal, each row has the same number of spans.
struct SplitParams : AttentionParams {
  constexpr int fixed_spans() const { return CeilDiv(fixed_keys, kAttentionSpan); }
  // A block takes as many of those rows as fill the tensor cores' 16 queries.
  constexpr int rows_together() const { return kMaxQueryGroup / group; }

  SpanStates states;
};

// Its queries and its rows' own keys still lack their norms and rotation.
struct RawSplitParams : SplitParams {
  HeadNormParams::Part raw_queries;
  HeadNormParams::Part raw_keys;
};

Launch SplitAttention(const SplitParams& params, const Hardware& hardware);
// Also does the work of NormAndRotateHeads. No two rows may be of one sequence.
Launch RawSplitAttention(const RawSplitParams& params, const Hardware& hardware);
bool FinishesRawHeads(const AttentionParams& params);  // Whether that has a kernel for them.
Launch MergeSpans(const SplitParams& params, const Hardware& hardware);
// Splits and merges at once in the arena, if a cluster can have a block for each span.
std::optional<Launch> ClusteredAttention(const SplitParams& params, const Hardware& hardware);
Launch TiledAttention(const AttentionParams& params, int tiles, const Hardware& hardware);
// Its faster form, where the GPU has wide products and the heads suit them.
std::optional<Launch> WideAttention(const AttentionParams& params, int tiles,
                                    const Hardware& hardware);

}  // namespace isofuse::cuda
