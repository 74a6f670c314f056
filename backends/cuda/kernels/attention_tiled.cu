// Attention for many rows of a sequence, bound by the tensor cores (see attention.h).
//
// A block takes one cache head and 128 queries, counting through the heads that share it before the
// rows. Pieces of keys and values come through a pipeline, and each warp keeps the states of its 16
// queries in registers: one for the current span and one for all spans before it.
#include <optional>

#include "backends/cuda/kernels/attention_piece.cuh"
#include "backends/cuda/kernels/pipeline.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kBlockQueries = kWarps * 16;
static_assert(kBlockQueries == QueryTile::kMaxRows);
constexpr int kStages = 4;

template <int kHeadSize>
struct Shared {
  struct Stage {
    uint4 keys[HeadShape<kHeadSize>::kKeyLoads][kWarpSize];
    uint4 values[HeadShape<kHeadSize>::kValueTiles][kWarpSize];
  } stages[kStages];
  PipelineBarriers barriers;
};

template <int kTiles>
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
    for (int i = 0; i < kTiles; ++i) {
      const float4 other = weighted(i);
      float4& own = values[i];
      own = {top(own.x, other.x), top(own.y, other.y), bottom(own.z, other.z),
             bottom(own.w, other.w)};
    }
  }

  float max[2] = {-kInfinity, -kInfinity};
  float sum[2] = {};
  float4 values[kTiles] = {};
};

// One of a lane's two queries. Those past the tile's end repeat its last, and write nothing.
struct Query {
  __device__ Query(const AttentionParams& p, const QueryTile& tile, int cache_head, int index)
      : exists(index < tile.rows * p.group) {
    const int row = min(index / p.group, tile.rows - 1);
    keys = tile.first_position + row + 1;
    head = static_cast<size_t>(tile.first_row + row) * p.heads() + cache_head * p.group +
           index % p.group;
  }

  bool exists;
  int keys;
  size_t head;  // Among the heads of all rows.
};

template <int kHeadSize>
__global__ void __launch_bounds__(kThreads, 1)
    Tiled(const __grid_constant__ AttentionParams p, Stamp stamp) {
  using Head = HeadShape<kHeadSize>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kHeadSize>*>(memory);
  StartNextKernel();
  const QueryTile tile = p.tables.tiles[blockIdx.z];
  const int cache_head = blockIdx.x / Head::kParts;
  const int first_column = blockIdx.x % Head::kParts * Head::kColumns;
  const int first_query = (p.group - 1 - blockIdx.y) * kBlockQueries;  // The longest go first.
  if (first_query >= tile.rows * p.group) return AwaitInputs(stamp);

  const int block_keys = Query(p, tile, cache_head, first_query + kBlockQueries - 1).keys;
  const int first_piece =
      max(Query(p, tile, cache_head, first_query).keys - p.window, 0) / kAttentionPiece;
  const int pieces = CeilDiv(block_keys, kAttentionPiece) - first_piece;
  const PageId* pages = p.tables.pages + tile.first_page + first_piece;
  PageId page = pages[min(Warp(), pieces - 1)];  // Always loaded one turn ahead.
  Pipeline pipeline(shared.barriers, kStages, pieces, 2, [&](int piece, int slot, Barrier& full) {
    auto& stage = shared.stages[slot];
    CopyAsync(stage.keys, p.keys.Piece(page, cache_head), sizeof(stage.keys), full);
    CopyAsync(stage.values, p.values.Piece(page, cache_head) + first_column * kPageTokens,
              sizeof(stage.values), full);
    page = pages[min(piece + kWarps, pieces - 1)];
  });
  AwaitInputs(stamp);
  pipeline.Start();

  const int t = Lane() % 4;
  const int top = first_query + Warp() * 16 + Lane() / 4;
  const Query sides[2] = {{p, tile, cache_head, top}, {p, tile, cache_head, top + 8}};
  uint4 queries[2][Head::kQueryLoads];
#pragma unroll
  for (int i = 0; i < 2 * Head::kQueryLoads; ++i) {
    queries[i % 2][i / 2] =
        QueryHalves(p.queries + sides[i % 2].head * kHeadSize + i / 2 * 32 + t * 8);
  }
  const int warp_keys = __reduce_max_sync(kAllLanes, sides[0].exists ? sides[1].keys : 0);

  State<Head::kValueTiles> total;
  for (int key = first_piece * kAttentionPiece; key < block_keys;) {
    State<Head::kValueTiles> span;
    const int end_key = min(RoundUp(key + 1, kAttentionSpan), block_keys);
#pragma unroll 1
    for (; key < end_key; key += kAttentionPiece) {
      const int slot = pipeline.Acquire();
      const auto& stage = shared.stages[slot];
      if (key < warp_keys) {
        const PieceWeights<kHeadSize> weights(
            [&](int side, int chunk) { return queries[side][chunk]; },
            [&](int n, int chunk) { return stage.keys[n * Head::kQueryLoads + chunk][Lane()]; },
            p.scale,
            {VisibleKeys(sides[0].keys - key, p.window),
             VisibleKeys(sides[1].keys - key, p.window)});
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
    auto* out = reinterpret_cast<float2*>(p.out + sides[side].head * kHeadSize + first_column) + t;
#pragma unroll
    for (int i = 0; i < Head::kValueTiles; ++i) {
      const float4 values = total.values[i];
      out[i * 4] = {Normalised(side == 0 ? values.x : values.z, total.sum[side]),
                    Normalised(side == 0 ? values.y : values.w, total.sum[side])};
    }
  }
}

}  // namespace

Launch TiledAttention(const AttentionParams& params, int tiles) {
  std::optional<Launch> launch;
  WithHeadSize(params.keys.head_size, [&](auto size) {
    constexpr int kHeadSize = decltype(size)::value;
    static_assert(sizeof(Shared<kHeadSize>) <= Hardware::kLeastSharedBytes);
    launch.emplace(Tiled<kHeadSize>, params,
                   dim3(params.keys.heads * HeadShape<kHeadSize>::kParts, params.group, tiles),
                   kThreads, sizeof(Shared<kHeadSize>));
  });
  return *launch;
}

}  // namespace isofuse::cuda
