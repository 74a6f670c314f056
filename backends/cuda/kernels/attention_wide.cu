// Attention for many rows through wide products, with the bits of attention_tiled.cu.
//
// Four extra warps take turns to fetch a piece and arrange it for the tensor cores. The other eight
// work out the weights of one piece while the tensor cores apply those of the piece before.
#include "backends/cuda/kernels/attention_tile.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kFetchers = 4;
constexpr int kStages = 2 * kFetchers;
constexpr int kAllThreads = kThreads + kFetchers * kWarpSize;

template <int kHeadSize>
struct Shared {
  static constexpr int kBlocks = kHeadSize / 8;

  struct Stage {
    WideBlock keys[kBlocks];
    WideBlock values[kBlocks];
  };

  struct Barriers {
    Barrier landed;
    Barrier arranged;
    Barrier released;
  };

  Stage stages[kStages];
  WideBlock ones;
  Barriers barriers[kStages];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr AttentionKind kPlain = AttentionKind::kPlain;
using Query = LaneQuery<kPlain>;

// A block's pieces, counted from its first.
template <int kHeadSize>
struct Pieces : BlockReach {
  __device__ static uint32_t ParityOf(unsigned piece) { return piece / kStages % 2; }
  __device__ auto& StageOf(unsigned piece) const { return shared.stages[piece % kStages]; }
  __device__ auto& BarriersOf(unsigned piece) const { return shared.barriers[piece % kStages]; }
  __device__ int FirstKeyOf(int piece) const { return (first_piece + piece) * kAttentionPiece; }

  // Past the end, those of the last piece again. Nothing comes of them.
  __device__ const WideBlock* AwaitKeys(int piece) const {
    piece = min(piece, pieces - 1);
    BarriersOf(piece).arranged.Wait(ParityOf(piece));
    return StageOf(piece).keys;
  }

  Shared<kHeadSize>& shared;
};

template <int kBlocks, typename Filter>
__device__ void Arrange(WideBlock (&blocks)[kBlocks], Filter filter) {
  constexpr int kAtOnce = 4;
#pragma unroll 1
  for (int first = 0; first < kBlocks; first += kAtOnce) {
    uint4 held[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) held[i] = filter(blocks[first + i].lanes[Lane()]);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) blocks[first + i].Arrange(held[i]);
  }
}

template <int kHeadSize>
__device__ void FetchAll(const AttentionParams& p, const Pieces<kHeadSize>& all,
                         const PageId* pages, int first) {
  const auto fetch = [&](int piece) {
    if (piece >= all.pieces) return;
    const PageId page = pages[all.first_piece + piece];
    auto& [keys, values] = all.StageOf(piece);
    auto& barriers = all.BarriersOf(piece);
    barriers.released.Wait(all.ParityOf(piece) ^ 1);
    CopyAsync(keys, p.keys.Piece(page, blockIdx.x), sizeof(keys), barriers.landed);
    CopyAsync(values, p.values.Piece(page, blockIdx.x), sizeof(values), barriers.landed);
  };
  fetch(first);
#pragma unroll 1
  for (int piece = first; piece < all.pieces; piece += kFetchers) {
    auto& [keys, values] = all.StageOf(piece);
    all.BarriersOf(piece).landed.Wait(all.ParityOf(piece));
    Arrange(keys, [](uint4 own) { return own; });
    if (piece < all.pieces - 1) {
      Arrange(values, [](uint4 own) { return own; });
    } else {
      Arrange(values, ValueMask(all.keys - all.FirstKeyOf(piece)));
    }
    FenceBeforeCopies();
    all.BarriersOf(piece).arranged.Arrive();
    fetch(piece + kFetchers);
  }
}

// Which keys a lane's queries see.
class Sight {
 public:
  __device__ Sight(const Query (&sides)[2], int window)
      : keys_{sides[0].keys, sides[1].keys},
        window_(window),
        first_common_(__reduce_max_sync(kAllLanes, keys_[1]) - window),
        end_common_(__reduce_min_sync(kAllLanes, keys_[0])) {}

  // Hides the others. Most pieces have none.
  __device__ void Mask(int first_key, float (&scores)[4][4]) const {
    if (first_key >= first_common_ && first_key + kAttentionPiece <= end_common_) return;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint32_t seen = VisibleKeys(keys_[i / 2 % 2] - first_key, window_) >> Lane() % 4 * 2;
      if (!(seen & 1 << (i / 4 * 8 + i % 2))) scores[i / 4][i % 4] = -kInfinity;
    }
  }

 private:
  int keys_[2];
  int window_;
  int first_common_;
  int end_common_;
};

__device__ Scores ScoresOf(const AttentionParams& p, const float (&sums)[4][4]) {
  DotProducts dots;
#pragma unroll
  for (int i = 0; i < 16; ++i) dots.at[i / 4][i % 4] = sums[i / 4][i % 4];
  const ScoreBias<kPlain> none(p, 0, 0);
  return Scores::Of(dots, {p.scale.outer, 0}, {~0u, ~0u}, {none, none}, 0);
}

template <int kHeadSize>
__device__ __forceinline__ TileState<kHeadSize / 8> Attend(const AttentionParams& p,
                                                           const Pieces<kHeadSize>& all,
                                                           const Query (&sides)[2]) {
  LaneQueries<kHeadSize> queries(p, sides);
  const Sight sight(sides, p.window);
  TileState<kHeadSize / 8> total;
  WideMma<kAttentionPiece> dots = {};
  WideMma<kHeadSize> weighted = {};
  WideMma<8> summed = {};

  dots.Begin(queries.steps, all.AwaitKeys(0));
  dots.Await();
  sight.Mask(all.FirstKeyOf(0), dots.sums);
  const Scores first = ScoresOf(p, dots.sums);
  Bases bases = Bases().Raised<kPlain>(first.Peaks());
  PieceWeights weights = PieceWeights::Of({first, bases});
  const WideBlock* keys = all.AwaitKeys(1);
  bool span_ends = true;
#pragma unroll 1
  for (int piece = 0; piece < all.pieces; ++piece) {
    dots.Begin(queries.steps, keys);
    summed.Begin(weights.fragments, &all.shared.ones, !span_ends);
    weighted.Begin(weights.fragments, all.StageOf(piece).values, !span_ends);
    const int next_key = all.FirstKeyOf(piece + 1);
    span_ends = next_key % kAttentionSpan == 0 || piece + 1 == all.pieces;

    dots.Await</*kLater=*/2>();
    sight.Mask(next_key, dots.sums);
    const Scores scores = ScoresOf(p, dots.sums);
    const Bases next_bases = (span_ends ? Bases() : bases).Raised<kPlain>(scores.Peaks());
    const Powers powers(scores, next_bases);
    const bool risen = next_bases.AnyDiffer(bases);
    // Here, its loop keeps ptxas from awaiting the values before it has the powers.
    keys = all.AwaitKeys(piece + 2);

    summed.Await();
    weighted.Await();
    all.BarriersOf(piece).released.Arrive();
    if (span_ends) {
      total.Merge(bases, summed.sums, weighted.sums);
    } else if (risen) {
      next_bases.Adopt(bases, summed.sums);
      next_bases.Adopt(bases, weighted.sums);
    }
    bases = next_bases;
    weights = PieceWeights::Of(powers);
  }
  return total;
}

#endif

template <int kHeadSize>
__global__ void __launch_bounds__(kAllThreads, 1)
    Wide(const __grid_constant__ AttentionParams p, Stamp stamp) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) std::byte memory[];
  auto& shared = *reinterpret_cast<Shared<kHeadSize>*>(memory);
  StartNextKernel();
  const QueryTile tile = p.tables.tiles[blockIdx.z];
  const int first_query = FirstQuery(p);
  if (first_query >= tile.rows * p.group) return AwaitInputs(stamp);

  const Pieces<kHeadSize> all = {ReachOf<kPlain>(p, tile, first_query), shared};
  if (threadIdx.x < kStages) {
    auto& [landed, arranged, released] = shared.barriers[threadIdx.x];
    landed.Init(2), arranged.Init(kWarpSize), released.Init(kThreads);
  }
  if (threadIdx.x < kWarpSize) shared.ones.lanes[Lane()] = OnesForValues();
  FenceBeforeCopies();
  __syncthreads();
  AwaitInputs(stamp);

  const int warp = Warp();
  if (warp >= kWarps) {
    ShrinkRegisters<40>();
    FetchAll(p, all, p.tables.pages + tile.first_page, warp - kWarps);
  } else {
    GrowRegisters<232>();
    const int top = first_query + warp * 16 + Lane() / 4;
    const int cache_head = blockIdx.x;
    const Query sides[2] = {{p, tile, cache_head, top}, {p, tile, cache_head, top + 8}};
    const auto total = Attend(p, all, sides);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (sides[side].exists)
        total.Store(p, sides[side].head, side, p.out + sides[side].among_all * kHeadSize);
    }
  }
#endif
}

template <int kHeadSize>
std::optional<Launch> IfItFits(const AttentionParams& params, int tiles, const Hardware& hardware) {
  if (sizeof(Shared<kHeadSize>) > hardware.max_shared_bytes) return std::nullopt;
  return Launch(Wide<kHeadSize>, params, dim3(params.keys.heads, params.group, tiles), kAllThreads,
                sizeof(Shared<kHeadSize>));
}

}  // namespace

std::optional<Launch> WideAttention(const AttentionParams& params, int tiles,
                                    const Hardware& hardware) {
  // A hidden score is scaled too, and must stay at minus infinity.
  const bool linear = params.scale.inner == 0 && params.scale.outer > 0;
  if (!hardware.wide_products || params.kind() != AttentionKind::kPlain || !linear)
    return std::nullopt;
  if (params.keys.head_size == 64) return IfItFits<64>(params, tiles, hardware);
  if (params.keys.head_size == 128) return IfItFits<128>(params, tiles, hardware);
  return std::nullopt;
}

}  // namespace isofuse::cuda
