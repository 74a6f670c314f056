// Attention for many rows of a sequence, bound by the tensor cores (see attention.h).
//
// A block takes one cache head and 128 queries, counting through the heads that share it before the
// rows. Pieces of keys and values come through a pipeline, and each warp keeps the states of its 16
// queries in registers: one for the current span and one for all spans before it.
#include <algorithm>

#include "backends/cuda/kernels/attention_piece.cuh"
#include "backends/cuda/kernels/pipeline.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kBlockQueries = kWarps * 16;
static_assert(kBlockQueries == QueryTile::kMaxRows);
constexpr int kStages = 5;

template <int kHeadSize>
struct Shared {
  struct Stage {
    uint4 keys[kHeadSize / 8][kWarpSize];
    uint4 values[kHeadSize / 8][kWarpSize];
  } stages[kStages];
  PipelineBarriers barriers;
};

template <int kHeadSize>
struct State {
  // weighted(i) gives the other state's tile i.
  template <typename Weighted>
  __device__ void Merge(const float (&other_max)[2], const float (&other_sum)[2],
                        Weighted weighted) {
    const Rescale top(max[0], other_max[0]);
    const Rescale bottom(max[1], other_max[1]);
    max[0] = top.max, sum[0] = top(sum[0], other_sum[0]);
    max[1] = bottom.max, sum[1] = bottom(sum[1], other_sum[1]);
#pragma unroll
    for (int i = 0; i < kHeadSize / 8; ++i) {
      const float4 other = weighted(i);
      float4& own = values[i];
      own = {top(own.x, other.x), top(own.y, other.y), bottom(own.z, other.z),
             bottom(own.w, other.w)};
    }
  }

  float max[2] = {-kInfinity, -kInfinity};
  float sum[2] = {};
  float4 values[kHeadSize / 8] = {};
};

// One of a lane's two queries. Those past the tile's end repeat its last, and write nothing.
struct Query {
  __device__ Query(const AttentionParams& p, const QueryTile& tile, int cache_head, int index)
      : exists(index < tile.rows * p.group) {
    const int row = min(index / p.group, tile.rows - 1);
    keys = tile.first_position + row + 1;
    head = size_t(tile.first_row + row) * p.heads() + cache_head * p.group + index % p.group;
  }

  bool exists;
  int keys;
  size_t head;  // Among the heads of all rows.
};

template <int kHeadSize>
__global__ void __launch_bounds__(kThreads, 1)
    Tiled(const __grid_constant__ AttentionParams p, Stamp stamp) {
  using Weights = PieceWeights<kHeadSize>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kHeadSize>*>(memory);
  StartNextKernel();
  const QueryTile tile = p.tables.tiles[blockIdx.z];
  const int cache_head = blockIdx.x;
  const int first_query = (p.group - 1 - blockIdx.y) * kBlockQueries;  // The longest go first.
  if (first_query >= tile.rows * p.group) return AwaitInputs(stamp);

  const int block_keys = Query(p, tile, cache_head, first_query + kBlockQueries - 1).keys;
  const int pieces = CeilDiv(block_keys, kAttentionPiece);
  const PageId* pages = p.tables.pages + tile.first_page;
  PageId page = pages[min(Warp(), pieces - 1)];  // Always loaded one turn ahead.
  Pipeline pipeline(shared.barriers, kStages, pieces, 2, [&](int piece, int slot, Barrier& full) {
    auto& stage = shared.stages[slot];
    CopyAsync(stage.keys, p.keys.Piece(page, cache_head), sizeof(stage.keys), full);
    CopyAsync(stage.values, p.values.Piece(page, cache_head), sizeof(stage.values), full);
    page = pages[min(piece + kWarps, pieces - 1)];
  });
  AwaitInputs(stamp);
  pipeline.Start();

  const int t = Lane() % 4;
  const int top = first_query + Warp() * 16 + Lane() / 4;
  const Query sides[2] = {{p, tile, cache_head, top}, {p, tile, cache_head, top + 8}};
  uint4 queries[2][Weights::kDepthChunks];
#pragma unroll
  for (int i = 0; i < 2 * Weights::kDepthChunks; ++i) {
    queries[i % 2][i / 2] =
        QueryHalves(p.queries + sides[i % 2].head * kHeadSize + i / 2 * 32 + t * 8);
  }
  const int warp_keys = __reduce_max_sync(kAllLanes, sides[0].exists ? sides[1].keys : 0);

  State<kHeadSize> total;
  for (int span_key = 0; span_key < block_keys; span_key += kAttentionSpan) {
    State<kHeadSize> span;
    const int end_key = min(span_key + kAttentionSpan, block_keys);
#pragma unroll 1
    for (int key = span_key; key < end_key; key += kAttentionPiece) {
      const int slot = pipeline.Acquire();
      const auto& stage = shared.stages[slot];
      if (key < warp_keys) {
        const Weights weights([&](int side, int chunk) { return queries[side][chunk]; },
                              [&](int i) { return stage.keys[i][Lane()]; }, p.scale,
                              {sides[0].keys - key, sides[1].keys - key});
        const auto merge = [&](auto filter) {
          span.Merge(weights.max, weights.sum,
                     [&](int i) { return weights.Times(filter(stage.values[i][Lane()])); });
        };
        if (key + kAttentionPiece <= block_keys) {
          merge([](uint4 values) { return values; });
        } else {
          merge(ValueMask(block_keys - key));
        }
      }
      pipeline.Release(slot);
    }
    total.Merge(span.max, span.sum, [&](int i) { return span.values[i]; });
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    if (!sides[side].exists) continue;
    auto* out = reinterpret_cast<float2*>(p.out + sides[side].head * kHeadSize) + t;
#pragma unroll
    for (int i = 0; i < Weights::kColumnTiles; ++i) {
      const float4 values = total.values[i];
      out[i * 4] = {Normalised(side == 0 ? values.x : values.z, total.sum[side]),
                    Normalised(side == 0 ? values.y : values.w, total.sum[side])};
    }
  }
}

template <int kHeadSize>
Launch LaunchTiled(const AttentionParams& params, int tiles) {
  return {Tiled<kHeadSize>, params, dim3(params.keys.heads, params.group, tiles), kThreads,
          sizeof(Shared<kHeadSize>)};
}

}  // namespace

Launch TiledAttention(const AttentionParams& params, int tiles) {
  const int size = params.keys.head_size;
  return (size == 32   ? LaunchTiled<32>
          : size == 64 ? LaunchTiled<64>
                       : LaunchTiled<128>)(params, tiles);
}

}  // namespace isofuse::cuda
