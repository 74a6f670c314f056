// Attention for a few rows, bound by latency or by how fast the cache can be read (see
// attention.h).
//
// A block takes one span of one cache head at a time, for all the query heads that share it, and
// each warp one piece. The pieces' states meet in shared memory, where a thread merges two columns
// of one head. Keys wait in registers and values in shared memory; each is refilled as soon as it
// has been used, so one of the two is always on its way.
//
// In a short context every instruction runs once, and fetching it takes longer than running it. So
// loops stay rolled where they can, and indices are worked out before the inputs are awaited.
#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {
namespace {

static_assert(kWarps == kSpanPieces);

template <int kHeadSize>
struct Shared {
  // The padding keeps the rows that one instruction touches in different banks.
  uint4 queries[kMaxQueryGroup][kHeadSize / 8 + (kHeadSize % 64 == 0 ? 4 : 0)];
  // A lane replaces each 16 bytes of values with what PieceWeights::Times makes of them.
  union {
    uint4 cached;
    float4 weighted;
    float2 sides[2];
  } values[kWarps][HeadShape<kHeadSize>::kValueTiles][kWarpSize];
  float2 weights[kWarps][kMaxQueryGroup];
};

// One span of one part of a cache head, and the calling warp's piece of it.
template <int kParts>
struct Item {
  // The block's first item from `first` on that has keys in the window. If none has, nor has this.
  __device__ Item(const SplitParams& p, unsigned first, unsigned items) {
    for (index = first; index < items; index += gridDim.x) {
      span = index / kParts / p.keys.heads;
      const KeySpan& table = p.tables.spans[span];
      const int cache_head = index / kParts % p.keys.heads;
      first_head = cache_head * p.group;
      piece = table.pages[threadIdx.x / kWarpSize] * p.keys.heads + cache_head;
      row = table.row, keys = table.keys, alone = table.alone;
      if (keys - p.window < kAttentionSpan) return;
    }
    keys = 0;
  }

  __device__ int own_keys() const {
    return keys - static_cast<int>(threadIdx.x / kWarpSize) * kAttentionPiece;
  }
  __device__ int part() const { return index % kParts; }

  unsigned index;
  int span = 0;
  int first_head = 0;  // Of the queries.
  unsigned piece = 0;  // Among all of a cache.
  int row = 0;
  int keys;
  int alone = 0;
};

template <int kHeadSize>
class SpanAttention {
 public:
  using Head = HeadShape<kHeadSize>;
  using Work = Item<Head::kParts>;

  __device__ SpanAttention(const SplitParams& p, Shared<kHeadSize>& shared)
      : p_(p), shared_(shared), values_(shared.values[threadIdx.x / kWarpSize]) {
    for (unsigned i = threadIdx.x; i < kMaxQueryGroup * kChunks; i += kThreads)
      shared.queries[i / kChunks][i % kChunks] = {};
    __syncthreads();
  }

  // L2 is coherent, so it does no harm to fetch a page that is still being written.
  __device__ void Prefetch(const Work& item) const {
    if (item.own_keys() <= 0) return;
    PrefetchToL2(Keys(item), Head::kKeyLoads * kWarpSize * sizeof(uint4));
    PrefetchToL2(Values(item), Head::kValueTiles * kWarpSize * sizeof(uint4));
  }

  __device__ void FetchKeys(const Work& item) {
    if (item.own_keys() <= 0) return;
    if constexpr (kHeldChunks < Head::kQueryLoads)
      PrefetchToL2(Keys(item), Head::kKeyLoads * kWarpSize * sizeof(uint4));
#pragma unroll
    for (int i = 0; i < 4 * kHeldChunks; ++i) keys_[i % 4][i / 4] = LoadKeys(item, i % 4, i / 4);
  }

  __device__ void FetchValues(const Work& item) {
    if (item.own_keys() <= 0) return;
#pragma unroll
    for (int i = 0; i < Head::kValueTiles; ++i) {
      CopyLaneAsync(&values_[i][Lane()].cached, Values(item) + i * kWarpSize + Lane());
    }
  }

  // The last warps do this, as they are the likeliest to have no keys.
  __device__ void StageQueries(const Work& item) {
    const unsigned first = (item.row * p_.heads() + item.first_head) * kHeadSize;
#pragma unroll 1
    for (unsigned i = kThreads - 1 - threadIdx.x; i < p_.group * kChunks; i += kThreads) {
      shared_.queries[i / kChunks][i % kChunks] = QueryHalves(p_.queries + (first + i * 8));
    }
  }

  // Leaves the piece's state in shared memory.
  __device__ void AttendToPiece(const Work& item, const Work& next) {
    const int seen = item.own_keys();
    if (seen <= 0) return FetchKeys(next);
    const int g = Lane() / 4;
    const int t = Lane() % 4;
    const uint32_t visible = VisibleKeys(seen, p_.window);
    const PieceWeights<kHeadSize> weights(
        [&](int side, int chunk) { return shared_.queries[side * 8 + g][chunk * 4 + t]; },
        [&](int n, int chunk) {
          return chunk < kHeldChunks ? keys_[n][chunk % kHeldChunks] : LoadKeys(item, n, chunk);
        },
        p_.scale, {visible, visible});
    FetchKeys(next);
    AwaitLaneCopies();
    const ValueMask mask(seen);
#pragma unroll 1
    for (int first = 0; first < Head::kValueTiles; first += 4) {
      uint4 cached[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) cached[i] = values_[first + i][Lane()].cached;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values_[first + i][Lane()].weighted = weights.Times(mask(cached[i]));
    }
    if (t < 2) {
      shared_.weights[threadIdx.x / kWarpSize][t * 8 + g] =
          t == 0 ? float2{weights.max[0], weights.sum[0]} : float2{weights.max[1], weights.sum[1]};
    }
  }

  // Neighbouring threads follow the order of `values`: four pairs of columns, of four heads.
  __device__ void MergePieces(const Work& item) {
    constexpr unsigned kHeadsAtOnce = kThreads / (Head::kColumns / 2);
    const unsigned t = threadIdx.x % 4;
    const unsigned tile = threadIdx.x / 4 / kHeadsAtOnce;
    if (tile >= Head::kValueTiles) return;
    const int column = item.part() * Head::kColumns + tile * 8 + t * 2;
    const int pieces = min(CeilDiv(item.keys, kAttentionPiece), kSpanPieces);
#pragma unroll 1
    for (unsigned g = threadIdx.x / 4 % kHeadsAtOnce; g < p_.group; g += kHeadsAtOnce) {
      float2 weights = {-kInfinity, 0};
      float2 values = {0, 0};
#pragma unroll 1
      for (int piece = 0; piece < pieces; ++piece) {
        const float2 piece_weights = shared_.weights[piece][g];
        const float2 piece_values = shared_.values[piece][tile][g % 8 * 4 + t].sides[g / 8];
        const Rescale rescale(weights.x, piece_weights.x);
        weights = {rescale.max, rescale(weights.y, piece_weights.y)};
        values = {rescale(values.x, piece_values.x), rescale(values.y, piece_values.y)};
      }
      const int head = item.first_head + g;
      if (item.alone) {
        const unsigned at = (item.row * p_.heads() + head) * kHeadSize + column;
        *reinterpret_cast<float2*>(p_.out + at) = {Normalised(values.x, weights.y),
                                                   Normalised(values.y, weights.y)};
      } else {
        *reinterpret_cast<float2*>(p_.states.Values(head * kHeadSize + column, item.span)) = values;
        if (column == 0) *p_.states.Weights(head, item.span) = weights;
      }
    }
  }

 private:
  static constexpr unsigned kChunks = kHeadSize / 8;
  static constexpr int kHeldChunks = Head::kQueryLoads / Head::kParts;

  __device__ const uint4* Keys(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.keys.data) +
           size_t{item.piece} * (Head::kKeyLoads * kWarpSize);
  }

  __device__ const uint4* Values(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.values.data) +
           size_t{item.piece * Head::kParts + item.part()} * (Head::kValueTiles * kWarpSize);
  }

  __device__ uint4 LoadKeys(const Work& item, int n, int chunk) const {
    return __ldcs(Keys(item) + (n * Head::kQueryLoads + chunk) * kWarpSize + Lane());
  }

  const SplitParams& p_;
  Shared<kHeadSize>& shared_;
  decltype(shared_.values[0]) values_;
  uint4 keys_[4][kHeldChunks] = {};
};

template <int kHeadSize>
__global__ void __launch_bounds__(kThreads, 2)
    Split(const __grid_constant__ SplitParams p, Stamp stamp) {
  extern __shared__ __align__(128) std::byte memory[];
  StartNextKernel();
  using Work = typename SpanAttention<kHeadSize>::Work;
  const unsigned items = *p.tables.span_count * p.keys.heads * HeadShape<kHeadSize>::kParts;
  Work item(p, blockIdx.x, items);
  if (item.keys == 0) return AwaitInputs(stamp);

  SpanAttention<kHeadSize> attention(p, *reinterpret_cast<Shared<kHeadSize>*>(memory));
  Work next(p, item.index + gridDim.x, items);
  attention.Prefetch(item);
  AwaitInputs(stamp);
  attention.FetchKeys(item);
  attention.FetchValues(item);
#pragma unroll 1
  while (true) {
    attention.StageQueries(item);
    __syncthreads();
    attention.AttendToPiece(item, next);
    __syncthreads();
    attention.MergePieces(item);
    if (next.keys == 0) return;
    item = next;
    __syncthreads();
    attention.FetchValues(item);
    next = Work(p, item.index + gridDim.x, items);
  }
}

}  // namespace

Launch SplitAttention(const SplitParams& params, const Hardware& hardware) {
  void (*kernel)(SplitParams, Stamp) = nullptr;
  WithHeadSize(params.keys.head_size, [&](auto size) { kernel = Split<decltype(size)::value>; });
  return Launch::Resident(kernel, params, hardware);
}

}  // namespace isofuse::cuda
