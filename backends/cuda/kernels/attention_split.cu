// Attention for a few rows, bound by latency or by how fast the cache can be read (see
// attention.h). Each block takes spans in turn, and leaves the states of long rows for MergeSpans.
#include <type_traits>

#include "backends/cuda/kernels/attention_span.cuh"
#include "backends/cuda/kernels/head_norm.cuh"

namespace isofuse::cuda {
namespace {

// Both kinds of heads are made before their inputs are ready, and loaded once they are.
struct ReadyHeads {
  __device__ ReadyHeads(const SplitParams& /*p*/, const auto& /*item*/) {}
  __device__ void Load(const SplitParams& /*p*/, const auto& /*item*/) {}
  __device__ void Stage(const SplitParams& /*p*/, const auto& item, auto& attention,
                        auto& /*shared*/) const {
    attention.StageQueries(item);
  }
};

// A warp finishes a query, and the one with the row's last piece its key too. All warps sum
// the squares of both, which then overlap.
template <int kHeadSize>
class RawHeads {
 public:
  __device__ RawHeads(const RawSplitParams& p, const auto& item)
      : query_start_((item.row * p.heads() + item.first_head + min(Query(), p.group - 1)) *
                     kHeadSize),
        query_(p.raw_queries, kHeadSize, item.position()),
        key_(p.raw_keys, kHeadSize, item.position()) {}

  __device__ void Load(const RawSplitParams& p, const auto& item) {
    query_.Load(p.raw_queries, p.raw_queries.x + query_start_);
    key_.Load(p.raw_keys, p.raw_keys.x + (item.row * p.keys.heads + item.cache_head) * kHeadSize);
  }

  __device__ void Stage(const RawSplitParams& p, const auto& item, auto& attention,
                        auto& shared) const {
    const float query_factor = query_.Factor(p.raw_queries);
    const float key_factor = key_.Factor(p.raw_keys);
    bool fits = true;
    query_.Finish(p.raw_queries, query_factor, [&](unsigned column, float2 couple) {
      const uint32_t rounded = ToHalves(couple.x, couple.y);
      fits &= Fits(__half22float2(AsHalves(rounded)));
      shared.queries.Pair(Query(), column) = rounded;
      // Another op may read them too.
      if (Query() < p.group && item.keys <= kAttentionSpan)
        *reinterpret_cast<float2*>(p.raw_queries.out + (query_start_ + column)) = couple;
    });
    if (const unsigned own = item.own_keys() - 1; own < kAttentionPiece) {
      // With constants for what the compiler would otherwise multiply by, or branch on.
      const Cache pieces = {p.keys.data, 1, kHeadSize, Cache::kKeys};
      uint16_t* cached = pieces.Piece(item.piece, 0) + pieces.SlotOffset(own);
      key_.Finish(p.raw_keys, key_factor, [&](unsigned column, float2 couple) {
        fits &= Fits(couple);
        const uint32_t rounded = ToHalves(ClampToHalf(couple.x), ClampToHalf(couple.y));
        reinterpret_cast<uint32_t*>(shared.own_key)[column / 2] = rounded;
        *reinterpret_cast<uint32_t*>(cached + Cache::PlaceInKey(column)) = rounded;
      });
      __syncwarp();
      attention.PatchOwnKey(item);
    }
    StoreIf(!fits, p.tables.faults + item.row, 1u);
  }

 private:
  __device__ static int Query() { return threadIdx.x / kWarpSize; }
  __device__ static bool Fits(float2 x) { return fabsf(x.x) <= kMaxHalf && fabsf(x.y) <= kMaxHalf; }

  unsigned query_start_;
  LaneOfHead<1> query_;
  LaneOfHead<1> key_;
};

template <int kHeadSize, AttentionKind kKind, typename Params = SplitParams>
__global__ void __launch_bounds__(kThreads, 2)
    Split(const __grid_constant__ Params p, Stamp stamp) {
  using Heads =
      std::conditional_t<std::is_same_v<Params, RawSplitParams>, RawHeads<kHeadSize>, ReadyHeads>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<SpanMemory<kHeadSize, kKind>*>(memory);
  StartNextKernel();
  using Work = typename SpanAttention<kHeadSize, kKind>::Work;
  const unsigned items = Work::Count(p);
  Work item(p, blockIdx.x, items);
  if (item.keys == 0) return AwaitInputs(stamp);

  SpanAttention<kHeadSize, kKind> attention(p, shared);
  const auto fetch = [&] { attention.FetchKeys(item), attention.FetchValues(item); };
  item.settled ? fetch() : attention.Prefetch(item);
  Heads heads(p, item);
  Work next(p, item.index + gridDim.x, items);
  AwaitInputs(stamp);
  heads.Load(p, item);
  if (!item.settled) fetch();
#pragma unroll 1
  while (true) {
    heads.Stage(p, item, attention, shared);
    attention.FindWeights(item, next);
    attention.WeighValues(item, [&](int query, int column, const auto& states) {
      if (item.alone) return attention.StoreResult(item, query, column, states);
      attention.StoreState(item, query, column, states);
    });
    if (next.keys == 0) return;
    __syncthreads();
    attention.FetchValues(next);
    item = Work(p, next.index, items);  // To keep all of `next` would take too many registers.
    heads = Heads(p, item);
    heads.Load(p, item);
    next = Work(p, item.index + gridDim.x, items);
  }
}

template <typename Params>
Launch OnEveryMultiprocessor(void (*kernel)(Params, Stamp), const Params& params,
                             const Hardware& hardware) {
  Launch launch = Launch::Resident(kernel, params, hardware);
  // With many short rows, a second block on each multiprocessor hides the latency of the first.
  if (hardware.has_two_places() && params.rows * params.keys.heads > hardware.multiprocessors)
    launch.grid.x *= 2;
  return launch;
}

}  // namespace

Launch SplitAttention(const SplitParams& params, const Hardware& hardware) {
  void (*kernel)(SplitParams, Stamp) = nullptr;
  WithKernelShape(params, [&](auto size, auto kind) {
    kernel = Split<decltype(size)::value, decltype(kind)::value>;
  });
  return OnEveryMultiprocessor(kernel, params, hardware);
}

Launch RawSplitAttention(const RawSplitParams& params, const Hardware& hardware) {
  constexpr AttentionKind kPlain = AttentionKind::kPlain;
  const auto kernel = params.keys.head_size == 64 ? Split<64, kPlain, RawSplitParams>
                                                  : Split<128, kPlain, RawSplitParams>;
  return OnEveryMultiprocessor(kernel, params, hardware);
}

bool FinishesRawHeads(const AttentionParams& params) {
  return params.kind() == AttentionKind::kPlain && params.group <= kWarps &&
         (params.keys.head_size == 64 || params.keys.head_size == 128);
}

}  // namespace isofuse::cuda
