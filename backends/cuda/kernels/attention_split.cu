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
  uint4 queries[kMaxQueryGroup][kHeadSize / 8 + (kHeadSize == 32 ? 0 : 4)];
  // A lane replaces each 16 bytes of values with what PieceWeights::Times makes of them.
  union {
    uint4 cached;
    float4 weighted;
    float2 sides[2];
  } values[kWarps][kHeadSize / 8][kWarpSize];
  float2 weights[kWarps][kMaxQueryGroup];
};

// One span of one cache head, and the calling warp's piece of it.
struct Item {
  // Past the last item, there are no keys.
  __device__ Item(const SplitParams& p, unsigned index, unsigned items)
      : span(index / p.keys.heads) {
    if (index >= items) return;
    const KeySpan& table = p.tables.spans[span];
    const int cache_head = index % p.keys.heads;
    first_head = cache_head * p.group;
    piece = table.pages[threadIdx.x / kWarpSize] * p.keys.heads + cache_head;
    row = table.row, keys = table.keys, alone = table.alone;
  }

  __device__ int own_keys() const { return keys - int(threadIdx.x / kWarpSize) * kAttentionPiece; }

  int span;
  int first_head = 0;  // Of the queries.
  unsigned piece = 0;  // Among all of a cache.
  int row = 0;
  int keys = 0;
  int alone = 0;
};

template <int kHeadSize>
class SpanAttention {
 public:
  __device__ SpanAttention(const SplitParams& p, Shared<kHeadSize>& shared)
      : p_(p), shared_(shared), values_(shared.values[threadIdx.x / kWarpSize]) {
    constexpr int kChunks = kHeadSize / 8;
    if (threadIdx.x < kMaxQueryGroup * kChunks)
      shared.queries[threadIdx.x / kChunks][threadIdx.x % kChunks] = {};
    __syncthreads();
  }

  // L2 is coherent, so it does no harm to fetch a page that is still being written.
  __device__ void Prefetch(const Item& item) const {
    if (item.own_keys() <= 0) return;
    PrefetchToL2(Piece(p_.keys, item), kLoads * kWarpSize * sizeof(uint4));
    PrefetchToL2(Piece(p_.values, item), kLoads * kWarpSize * sizeof(uint4));
  }

  __device__ void FetchKeys(const Item& item) {
    if (item.own_keys() <= 0) return;
#pragma unroll
    for (int i = 0; i < kLoads; ++i)
      keys_[i] = __ldcs(Piece(p_.keys, item) + i * kWarpSize + Lane());
  }

  __device__ void FetchValues(const Item& item) {
    if (item.own_keys() <= 0) return;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      CopyLaneAsync(&values_[i][Lane()].cached, Piece(p_.values, item) + i * kWarpSize + Lane(),
                    Reuse::kNever);
    }
  }

  // The last warps do this, as they are the likeliest to have no keys.
  __device__ void StageQueries(const Item& item) {
    const unsigned loader = kThreads - 1 - threadIdx.x;
    if (loader >= p_.group * (kHeadSize / 8)) return;
    const unsigned first = (item.row * p_.heads() + item.first_head) * kHeadSize + loader * 8;
    shared_.queries[loader / (kHeadSize / 8)][loader % (kHeadSize / 8)] =
        QueryHalves(p_.queries + first);
  }

  // Leaves the piece's state in shared memory.
  __device__ void AttendToPiece(const Item& item, const Item& next) {
    const int seen = item.own_keys();
    if (seen <= 0) return FetchKeys(next);
    const int g = Lane() / 4;
    const int t = Lane() % 4;
    const PieceWeights<kHeadSize> weights(
        [&](int side, int chunk) { return shared_.queries[side * 8 + g][chunk * 4 + t]; },
        [&](int i) { return keys_[i]; }, p_.scale, {seen, seen});
    FetchKeys(next);
    AwaitLaneCopies();
    const ValueMask mask(seen);
#pragma unroll 1
    for (int first = 0; first < kLoads; first += 4) {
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
  __device__ void MergePieces(const Item& item) {
    constexpr unsigned kHeadsAtOnce = kThreads / (kHeadSize / 2);
    const unsigned t = threadIdx.x % 4;
    const unsigned tile = threadIdx.x / 4 / kHeadsAtOnce;
    const int column = tile * 8 + t * 2;
#pragma unroll 1
    for (unsigned g = threadIdx.x / 4 % kHeadsAtOnce; g < p_.group; g += kHeadsAtOnce) {
      float2 weights = {-kInfinity, 0};
      float2 values = {0, 0};
#pragma unroll 1
      for (int piece = 0; piece * kAttentionPiece < item.keys; ++piece) {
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
  static constexpr int kLoads = PieceWeights<kHeadSize>::kLaneLoads;

  __device__ static const uint4* Piece(const Cache& cache, const Item& item) {
    return reinterpret_cast<const uint4*>(cache.data) + size_t{item.piece} * (kLoads * kWarpSize);
  }

  const SplitParams& p_;
  Shared<kHeadSize>& shared_;
  decltype(shared_.values[0]) values_;
  uint4 keys_[kLoads] = {};
};

template <int kHeadSize>
__global__ void __launch_bounds__(kThreads, 2)
    Split(const __grid_constant__ SplitParams p, Stamp stamp) {
  extern __shared__ __align__(128) std::byte memory[];
  StartNextKernel();
  const unsigned items = *p.tables.span_count * p.keys.heads;
  if (blockIdx.x >= items) return AwaitInputs(stamp);

  SpanAttention<kHeadSize> attention(p, *reinterpret_cast<Shared<kHeadSize>*>(memory));
  unsigned index = blockIdx.x + gridDim.x;
  Item item(p, blockIdx.x, items);
  Item next(p, index, items);
  attention.Prefetch(item);
  AwaitInputs(stamp);
  attention.FetchKeys(item);
#pragma unroll 1
  while (true) {
    attention.FetchValues(item);
    attention.StageQueries(item);
    __syncthreads();
    attention.AttendToPiece(item, next);
    __syncthreads();
    attention.MergePieces(item);
    if (next.keys == 0) return;
    item = next;
    next = Item(p, index += gridDim.x, items);
    __syncthreads();
  }
}

}  // namespace

Launch SplitAttention(const SplitParams& params, const Hardware& hardware) {
  const int size = params.keys.head_size;
  const auto kernel = size == 32 ? Split<32> : size == 64 ? Split<64> : Split<128>;
  return Launch::Resident(kernel, params, hardware);
}

}  // namespace isofuse::cuda
