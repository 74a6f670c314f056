// What the kernels for tiles of many rows share (see attention.h). A block takes one cache head and
// 128 queries, counting through the heads that share it before the rows, and a warp 16 of them.
#pragma once

#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {

inline constexpr int kBlockQueries = kWarps * 16;
static_assert(kBlockQueries == QueryTile::kMaxRows);

// Of the block, within its tile. Those with the most keys go first.
__device__ inline int FirstQuery(const AttentionParams& p) {
  return (p.group - 1 - blockIdx.y) * kBlockQueries;
}

// Of all the spans so far.
template <int kTiles>
struct TileState {
  // Takes the parts of a SpanChain.
  __device__ void Merge(const Bases& bases, const float (&weight)[1][4],
                        const float (&weighted)[kTiles][4]) {
    const Rescale top(max[0], bases.top);
    const Rescale bottom(max[1], bases.bottom);
    max[0] = top.max, sum[0] = top(sum[0], weight[0][0]);
    max[1] = bottom.max, sum[1] = bottom(sum[1], weight[0][2]);
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      const float(&other)[4] = weighted[i];
      float4& own = values[i];
      own = {top(own.x, other[0]), top(own.y, other[1]), bottom(own.z, other[2]),
             bottom(own.w, other[3])};
    }
  }

  // Writes the lane's columns of its top (0) or bottom (1) query's result.
  __device__ void Store(const AttentionParams& p, int head, int side, float* result) const {
    const Normaliser normalised(p, head, max[side], sum[side]);
    auto* out = reinterpret_cast<float2*>(result) + Lane() % 4;
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      const float4 tile = values[i];
      out[i * 4] = {normalised(side == 0 ? tile.x : tile.z),
                    normalised(side == 0 ? tile.y : tile.w)};
    }
  }

  float max[2] = {-kInfinity, -kInfinity};
  float sum[2] = {};
  float4 values[kTiles] = {};
};

// One of a lane's two queries. Those past the tile's end repeat its last, and write nothing.
template <AttentionKind kKind>
struct LaneQuery {
  __device__ LaneQuery(const AttentionParams& p, const QueryTile& tile, int cache_head, int index)
      : exists(index < tile.rows * p.group) {
    const int in_tile = min(index / p.group, tile.rows - 1);
    const bool causal = kKind != AttentionKind::kGeneral || p.causal;
    const int shared_keys = p.fixed_keys > 0 ? p.fixed_keys : tile.first_position + 1;
    keys = causal ? tile.first_position + in_tile + 1 : shared_keys;
    row = tile.first_row + in_tile;
    head = cache_head * p.group + index % p.group;
    among_all = static_cast<size_t>(row) * p.heads() + cache_head * p.group + index % p.group;
  }

  bool exists;
  int keys;
  int row;
  int head;
  size_t among_all;  // Its place among the heads of all rows.
};

template <int kHeadSize>
struct LaneQueries {
  static constexpr int kChunks = HeadShape<kHeadSize>::kQueryLoads;

  template <AttentionKind kKind>
  __device__ LaneQueries(const AttentionParams& p, const LaneQuery<kKind> (&sides)[2]) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto halves = [&](const LaneQuery<kKind>& side) {
        return QueryHalves(p.queries + side.among_all * kHeadSize + chunk * 32 + Lane() % 4 * 8,
                           p.tables.faults, side.row);
      };
      const uint4 top = halves(sides[0]);
      const uint4 bottom = halves(sides[1]);
      steps[2 * chunk] = QueryFragment(top, bottom, 0);
      steps[2 * chunk + 1] = QueryFragment(top, bottom, 1);
    }
  }

  Fragment steps[2 * kChunks];
};

// The keys that any of a block's queries sees.
struct BlockReach {
  int keys;
  int first_piece;
  int pieces;
};

template <AttentionKind kKind>
__device__ BlockReach ReachOf(const AttentionParams& p, const QueryTile& tile, int first_query) {
  const auto keys_of = [&](int query) { return LaneQuery<kKind>(p, tile, 0, query).keys; };
  const int keys = keys_of(first_query + kBlockQueries - 1);
  const int first_piece = max(keys_of(first_query) - p.window, 0) / kAttentionPiece;
  return {keys, first_piece, CeilDiv(keys, kAttentionPiece) - first_piece};
}

}  // namespace isofuse::cuda
