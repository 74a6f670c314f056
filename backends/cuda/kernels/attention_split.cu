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

// The last warps finish a query each, and the one with the row's last piece finishes its key.
template <int kHeadSize>
class RawHeads {
 public:
  __device__ RawHeads(const RawSplitParams& p, const auto& item)
      : slot_(p.tables.rows[item.row].slot),
        query_(p.raw_queries, kHeadSize, p.tables.rows[item.row].position),
        key_(p.raw_keys, kHeadSize, p.tables.rows[item.row].position) {}

  __device__ void Load(const RawSplitParams& p, const auto& item) {
    if (Query() < p.group) query_.Load(p.raw_queries, QueryAmongAll(p, item));
    if (HasOwnKey(item)) key_.Load(p.raw_keys, item.row * p.keys.heads + CacheHead(p, item));
  }

  __device__ void Stage(const RawSplitParams& p, const auto& item, auto& attention,
                        SpanMemory<kHeadSize>& shared) const {
    if (Query() < p.group) {
      query_.Finish(p.raw_queries, [&](int column, float value) {
        const __half rounded = __float2half_rn(value);
        CheckRange(__half2float(rounded), kMaxHalf, p.tables.faults, item.row);
        reinterpret_cast<__half*>(shared.queries[Query()])[column] = rounded;
        // Another op may read them too.
        StoreIf(item.keys <= kAttentionSpan,
                p.raw_queries.out + QueryAmongAll(p, item) * kHeadSize + column, value);
      });
    }
    if (!HasOwnKey(item)) return;
    key_.Finish(p.raw_keys, [&](int column, float value) {
      reinterpret_cast<uint16_t*>(shared.own_key)[column] = ToCached(value);
      StoreHalf(KeysOf(p), item.row, slot_, CacheHead(p, item) * kHeadSize + column, value);
    });
    __syncwarp();
    attention.PatchOwnKey(item);
  }

 private:
  __device__ static int Query() { return kWarps - 1 - Warp(); }
  __device__ static unsigned QueryAmongAll(const SplitParams& p, const auto& item) {
    return item.row * p.heads() + item.first_head + Query();
  }
  __device__ static unsigned CacheHead(const SplitParams& p, const auto& item) {
    return item.index % p.keys.heads;
  }
  __device__ static bool HasOwnKey(const auto& item) {
    return static_cast<unsigned>(item.own_keys() - 1) < kAttentionPiece;
  }
  // With constants for what the compiler would otherwise divide by, or branch on.
  __device__ static Cache KeysOf(const SplitParams& p) {
    return {p.keys.data, p.keys.heads, kHeadSize, Cache::kKeys, false, p.keys.faults};
  }

  int slot_;
  LaneOfHead<kHeadSize / 2 / kWarpSize> query_;
  LaneOfHead<kHeadSize / 2 / kWarpSize> key_;
};

template <int kHeadSize, AttentionKind kKind, typename Params = SplitParams>
__global__ void __launch_bounds__(kThreads, 2)
    Split(const __grid_constant__ Params p, Stamp stamp) {
  using Heads =
      std::conditional_t<std::is_same_v<Params, RawSplitParams>, RawHeads<kHeadSize>, ReadyHeads>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<SpanMemory<kHeadSize>*>(memory);
  StartNextKernel();
  using Work = typename SpanAttention<kHeadSize, kKind>::Work;
  const unsigned items = Work::Count(p);
  Work item(p, blockIdx.x, items);
  if (item.keys == 0) return AwaitInputs(stamp);

  SpanAttention<kHeadSize, kKind> attention(p, shared);
  Work next(p, item.index + gridDim.x, items);
  attention.Prefetch(item);
  Heads heads(p, item);
  AwaitInputs(stamp);
  heads.Load(p, item);
  attention.FetchKeys(item);
  attention.FetchValues(item);
#pragma unroll 1
  while (true) {
    heads.Stage(p, item, attention, shared);
    __syncthreads();
    attention.AttendToPiece(item, next);
    __syncthreads();
    attention.MergePieces(item, [&](int query, int column, PairState state) {
      if (item.alone) return attention.StoreResult(item, query, column, state);
      attention.StoreState(item, query, column, state);
    });
    if (next.keys == 0) return;
    item = next;
    __syncthreads();
    attention.FetchValues(item);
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
