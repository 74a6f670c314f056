// Attention for many rows of a sequence, bound by the tensor cores (see attention.h).
//
// Pieces of keys and values come through a pipeline, and each warp keeps the states of its 16
// queries in registers: one for the current span and one for all spans before it.
#include <optional>

#include "backends/cuda/kernels/attention_tile.cuh"
#include "backends/cuda/kernels/pipeline.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kStages = 4;

// One piece in shared memory.
template <int kHeadSize, bool kQuantised>
struct Stage {
  using Head = HeadShape<kHeadSize>;

  __device__ void Fill(const AttentionParams& p, PageId page, int head, int first_column,
                       Barrier& full) {
    CopyAsync(keys, p.keys.Piece(page, head), sizeof(keys), full);
    CopyAsync(&values, p.values.Piece(page, head) + first_column * kPageTokens, sizeof(values),
              full);
  }

  template <typename Query>
  __device__ DotProducts Dots(Query query) const {
    return DotProducts::OfHalves<Head::kQueryLoads>(
        query, [&](int n, int chunk) { return keys[n * Head::kQueryLoads + chunk][Lane()]; });
  }

  uint4 keys[Head::kKeyLoads][kWarpSize];
  PieceValues<kHeadSize, false> values;
};

template <int kHeadSize>
struct Stage<kHeadSize, true> {
  using Head = HeadShape<kHeadSize>;

  __device__ void Fill(const AttentionParams& p, PageId page, int head, int first_column,
                       Barrier& full) {
    CopyAsync(keys, &BlockOf(p.keys, page, head * kHeadSize), sizeof(keys), full);
    CopyAsync(&values, &BlockOf(p.values, page, head * kHeadSize + first_column), sizeof(values),
              full);
  }

  template <typename Query>
  __device__ DotProducts Dots(Query query) const {
    return DotProducts::OfCodes<Head::kKeyBlocks>(query, keys);
  }

  CodeBlock keys[Head::kKeyBlocks];
  PieceValues<kHeadSize, true> values;
};

template <int kHeadSize, AttentionKind kKind>
struct Shared {
  using OneStage = Stage<kHeadSize, kKind == AttentionKind::kQuantised>;

  // Small GPUs have room for only half the stages of the widest heads.
  static constexpr bool kAlwaysFits = sizeof(OneStage) * kStages < Hardware::kLeastSharedBytes;

  PipelineBarriers barriers;
  alignas(128) OneStage stages[kStages];
};

struct TiledParams : AttentionParams {
  int stages;
};

__device__ QueryTile TileOverFixedKeys(int rows) {
  const int first = blockIdx.z * QueryTile::kMaxRows;
  return {first, min(rows - first, QueryTile::kMaxRows), first};
}

template <int kHeadSize, AttentionKind kKind>
__global__ void __launch_bounds__(kThreads, 1)
    Tiled(const __grid_constant__ TiledParams p, Stamp stamp) {
  using Head = HeadShape<kHeadSize>;
  using Query = LaneQuery<kKind>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kHeadSize, kKind>*>(memory);
  StartNextKernel();
  const bool fixed = kKind == AttentionKind::kGeneral && p.in_arena;
  const QueryTile tile = fixed ? TileOverFixedKeys(p.rows) : p.tables.tiles[blockIdx.z];
  const int cache_head = blockIdx.x / Head::kParts;
  const int first_column = blockIdx.x % Head::kParts * Head::kColumns;
  const int first_query = FirstQuery(p);
  if (first_query >= tile.rows * p.group) return AwaitInputs(stamp);

  const auto [block_keys, first_piece, pieces] = ReachOf<kKind>(p, tile, first_query);
  const PageId* pages = p.tables.pages + tile.first_page + first_piece;
  const auto page_of = [&](int piece) {
    return fixed ? first_piece + piece : pages[min(piece, pieces - 1)];
  };
  PageId page = page_of(Warp());  // Always loaded one turn ahead.
  const int stages = Shared<kHeadSize, kKind>::kAlwaysFits ? kStages : p.stages;
  Pipeline pipeline(shared.barriers, stages, pieces, 2, [&](int piece, int slot, Barrier& full) {
    shared.stages[slot].Fill(p, page, cache_head, first_column, full);
    page = page_of(piece + kWarps);
  });
  AwaitInputs(stamp);
  pipeline.Start();

  const int top = first_query + Warp() * 16 + Lane() / 4;
  const Query sides[2] = {{p, tile, cache_head, top}, {p, tile, cache_head, top + 8}};
  const ScoreBias<kKind> biases[2] = {{p, sides[0].row, sides[0].head},
                                      {p, sides[1].row, sides[1].head}};
  const LaneQueries<kHeadSize> queries(p, sides);
  const int warp_keys = __reduce_max_sync(kAllLanes, sides[0].exists ? sides[1].keys : 0);

  TileState<Head::kValueTiles> total;
  for (int key = first_piece * kAttentionPiece; key < block_keys;) {
    SpanChain<Head::kValueTiles> span;
    const int end_key = min(RoundUp(key + 1, kAttentionSpan), block_keys);
#pragma unroll 1
    for (; key < end_key; key += kAttentionPiece) {
      const int slot = pipeline.Acquire();
      const auto& stage = shared.stages[slot];
      if (key < warp_keys) {
        const Scores scores =
            Scores::Of(stage.Dots([&](int step) { return queries.steps[step]; }), p.scale,
                       {VisibleKeys(sides[0].keys - key, p.window),
                        VisibleKeys(sides[1].keys - key, p.window)},
                       biases, key);
        const Bases bases = span.bases.template Raised<kKind>(scores.Peaks());
        if (bases.AnyDiffer(span.bases)) span.MoveTo(bases);
        const PieceWeights weights = PieceWeights::Of({scores, bases});
        if (key + kAttentionPiece <= block_keys) {
          span.Add(weights, stage.values, 0, [](uint4 values) { return values; });
        } else {
          span.Add(weights, stage.values, 0, ValueMask(block_keys - key));
        }
      }
      pipeline.Release(slot);
    }
    total.Merge(span.bases, span.weight, span.values);
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    if (sides[side].exists)
      total.Store(p, sides[side].head, side,
                  p.out + sides[side].among_all * kHeadSize + first_column);
  }
}

}  // namespace

Launch TiledAttention(const AttentionParams& params, int tiles, const Hardware& hardware) {
  std::optional<Launch> launch = WideAttention(params, tiles, hardware);
  if (launch) return *launch;
  WithKernelShape(params, [&](auto size, auto kind) {
    constexpr int kHeadSize = decltype(size)::value;
    constexpr AttentionKind kKind = decltype(kind)::value;
    using Memory = Shared<kHeadSize, kKind>;
    const int stages = sizeof(Memory) <= hardware.max_shared_bytes ? kStages : kStages / 2;
    launch.emplace(Tiled<kHeadSize, kKind>, TiledParams{params, stages},
                   dim3(params.keys.heads * HeadShape<kHeadSize>::kParts, params.group, tiles),
                   kThreads,
                   sizeof(Memory) - (kStages - stages) * sizeof(typename Memory::OneStage));
  });
  return *launch;
}

}  // namespace isofuse::cuda
