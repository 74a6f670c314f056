// Attention for many rows through wide products, with the bits of attention_tiled.cu.
//
// Four extra warps take turns to fetch a piece and arrange it for the tensor cores. The other eight
// have three pieces under way, so that the tensor cores work while they do:
//
//   tensor cores   values of piece i   scores of i + 2
//   warps          maxima of i + 1     merging i, and the weights of i + 1
//
// That takes the registers of the state for all earlier spans, which waits in shared memory.
#include "backends/cuda/kernels/attention_tile.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kFetchers = 4;
constexpr int kStages = 2 * kFetchers;
constexpr int kAllThreads = kThreads + kFetchers * kWarpSize;

// Each thread's state for the spans before the current one.
template <int kTiles>
struct EarlierSpans {
  __device__ void Keep(const TileState<kTiles>& state) {
    weights[threadIdx.x] = {state.max[0], state.max[1], state.sum[0], state.sum[1]};
#pragma unroll
    for (int i = 0; i < kTiles; ++i) values[i][threadIdx.x] = state.values[i];
  }

  __device__ TileState<kTiles> With(const TileState<kTiles>& span) const {
    const float4 own = weights[threadIdx.x];
    TileState<kTiles> state = {{own.x, own.y}, {own.z, own.w}};
#pragma unroll
    for (int i = 0; i < kTiles; ++i) state.values[i] = values[i][threadIdx.x];
    state.Merge(span.max, span.sum, [&](int i) { return span.values[i]; });
    return state;
  }

  float4 values[kTiles][kThreads];
  float4 weights[kThreads];
};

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
  EarlierSpans<kBlocks> earlier;
  Barriers barriers[kStages];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

using Query = LaneQuery<AttentionKind::kPlain>;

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

__device__ Powers PowersOf(const AttentionParams& p, const float (&scores)[4][4]) {
  DotProducts dots;
#pragma unroll
  for (int i = 0; i < 16; ++i) dots.at[i / 4][i % 4] = scores[i / 4][i % 4];
  const ScoreBias<AttentionKind::kPlain> none(p, 0, 0);
  return {dots, {p.scale.outer, 0}, {~0u, ~0u}, {none, none}, 0};
}

template <int kHeadSize>
__device__ __forceinline__ TileState<kHeadSize / 8> Attend(const AttentionParams& p,
                                                           const Pieces<kHeadSize>& all,
                                                           const Query (&sides)[2]) {
  Fragment queries[kHeadSize / 16];
  const LaneQueries<kHeadSize> loaded(p, sides);
#pragma unroll
  for (int chunk = 0; chunk < kHeadSize / 32; ++chunk) {
    const uint4 top = loaded.halves[0][chunk];
    const uint4 bottom = loaded.halves[1][chunk];
    queries[2 * chunk] = {top.x, bottom.x, top.y, bottom.y};
    queries[2 * chunk + 1] = {top.z, bottom.z, top.w, bottom.w};
  }
  const Sight sight(sides, p.window);
  TileState<kHeadSize / 8> span;
  WideMma<kAttentionPiece> scores = {};
  WideMma<kHeadSize> weighted = {};
  WideMma<8> summed = {};

  scores.Begin(queries, all.AwaitKeys(0));
  scores.Await();
  sight.Mask(all.FirstKeyOf(0), scores.sums);
  PieceWeights weights(PowersOf(p, scores.sums));
  scores.Begin(queries, all.AwaitKeys(1));
  scores.Await();
#pragma unroll 1
  for (int piece = 0; piece < all.pieces; ++piece) {
    sight.Mask(all.FirstKeyOf(piece + 1), scores.sums);
    summed.Begin(weights.fragments, &all.shared.ones);
    weighted.Begin(weights.fragments, all.StageOf(piece).values);
    const Powers powers = PowersOf(p, scores.sums);
    const WideBlock* keys = all.AwaitKeys(piece + 2);
    summed.Await();
    weighted.Await();
    const PieceWeights next(powers);
    scores.Begin(queries, keys);
    all.BarriersOf(piece).released.Arrive();
    span.Merge(weights.max, {summed.sums[0][0], summed.sums[0][2]}, [&](int i) {
      const float(&sums)[4] = weighted.sums[i];
      return float4{sums[0], sums[1], sums[2], sums[3]};
    });
    scores.Await();
    weights = next;
    if (all.FirstKeyOf(piece + 1) % kAttentionSpan == 0) {
      all.shared.earlier.Keep(all.shared.earlier.With(span));
      span = {};
    }
  }
  return all.shared.earlier.With(span);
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

  const Pieces<kHeadSize> all = {ReachOf<AttentionKind::kPlain>(p, tile, first_query), shared};
  if (threadIdx.x < kStages) {
    auto& [landed, arranged, released] = shared.barriers[threadIdx.x];
    landed.Init(2), arranged.Init(kWarpSize), released.Init(kThreads);
  }
  if (threadIdx.x < kWarpSize) shared.ones.lanes[Lane()] = OnesForValues();
  if (threadIdx.x < kThreads) shared.earlier.Keep({});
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
