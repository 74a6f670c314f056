// Attention for a few rows, bound by latency or by how fast the cache can be read (see
// attention.h).
//
// A block takes one span of one cache head at a time, for all the query heads that share it, and
// each warp one piece. The pieces' states meet in shared memory, where a thread merges two columns
// of one head. Keys wait in registers and values in shared memory; each is refilled as soon as it
// has been used, so one of the two is always on its way.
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
  __device__ Item(const AttentionParams& p, int index, int items)
      : span(min(index, items - 1) / p.keys.heads),
        cache_head(min(index, items - 1) % p.keys.heads) {
    const KeySpan& table = p.tables.spans[span];
    row = table.row, alone = table.alone, page = table.pages[threadIdx.x / kWarpSize];
    keys = index < items ? table.keys : 0;
  }

  __device__ int own_keys() const { return keys - int(threadIdx.x / kWarpSize) * kAttentionPiece; }

  __device__ const uint4* Piece(const Cache& cache) const {
    return reinterpret_cast<const uint4*>(cache.Piece(page, cache_head));
  }

  // Of the first query head, among the heads of all rows or spans.
  __device__ size_t FirstHead(const AttentionParams& p, int row_or_span) const {
    return size_t(row_or_span * p.keys.heads + cache_head) * p.group;
  }

  int span, cache_head, row, alone, page, keys;
};

template <int kHeadSize>
class SpanAttention {
 public:
  __device__ SpanAttention(const SplitParams& p, Shared<kHeadSize>& shared)
      : p_(p), shared_(shared), values_(shared.values[threadIdx.x / kWarpSize]) {}

  __device__ void FetchKeys(const Item& item) {
    if (item.own_keys() <= 0) return;
#pragma unroll
    for (int i = 0; i < kLoads; ++i)
      keys_[i] = __ldcs(item.Piece(p_.keys) + i * kWarpSize + Lane());
  }

  __device__ void FetchValues(const Item& item) {
    if (item.own_keys() <= 0) return;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      CopyLaneAsync(&values_[i][Lane()].cached, item.Piece(p_.values) + i * kWarpSize + Lane());
    }
  }

  // The last warps do this, as they are the likeliest to have no keys.
  __device__ void StageQueries(const Item& item) {
    const int loader = kThreads - 1 - threadIdx.x;
    const int head = loader / (kHeadSize / 8);
    if (head >= kMaxQueryGroup) return;
    const float* columns = p_.queries + item.FirstHead(p_, item.row) * kHeadSize + loader * 8;
    shared_.queries[head][loader % (kHeadSize / 8)] =
        head < p_.group ? QueryHalves(columns) : uint4{};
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
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      values_[i][Lane()].weighted = weights.Times(mask(values_[i][Lane()].cached));
    }
    if (t < 2) {
      shared_.weights[threadIdx.x / kWarpSize][t * 8 + g] =
          t == 0 ? float2{weights.max[0], weights.sum[0]} : float2{weights.max[1], weights.sum[1]};
    }
  }

  __device__ void MergePieces(const Item& item) {
    constexpr int kPairs = kHeadSize / 2;
#pragma unroll 1
    for (int i = threadIdx.x; i < p_.group * kPairs; i += kThreads) {
      // Neighbouring threads follow the order of `values`.
      const int head = i / 4 % p_.group;
      const int tile = i / 4 / p_.group;
      float2 weights = {-kInfinity, 0};
      float2 values = {0, 0};
#pragma unroll
      for (int piece = 0; piece < kSpanPieces; ++piece) {
        const bool exists = piece * kAttentionPiece < item.keys;
        const float2 piece_weights = exists ? shared_.weights[piece][head] : float2{-kInfinity, 0};
        const float2 piece_values =
            exists ? shared_.values[piece][tile][head % 8 * 4 + i % 4].sides[head / 8] : float2{};
        const Rescale rescale(weights.x, piece_weights.x);
        weights = {rescale.max, rescale(weights.y, piece_weights.y)};
        values = {rescale(values.x, piece_values.x), rescale(values.y, piece_values.y)};
      }
      const int pair = tile * 4 + i % 4;
      if (item.alone) {
        reinterpret_cast<float2*>(p_.out)[(item.FirstHead(p_, item.row) + head) * kPairs + pair] = {
            Normalised(values.x, weights.y), Normalised(values.y, weights.y)};
        continue;
      }
      const size_t state = item.FirstHead(p_, item.span) + head;
      reinterpret_cast<float2*>(p_.span_values)[state * kPairs + pair] = values;
      if (pair == 0) p_.span_weights[state] = weights;
    }
  }

 private:
  static constexpr int kLoads = PieceWeights<kHeadSize>::kLaneLoads;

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
  const int items = *p.tables.span_count * p.keys.heads;
  // A block that stays with one cache head seldom needs other queries.
  const int stride = gridDim.x - gridDim.x % min(p.keys.heads, gridDim.x);
  if (blockIdx.x >= min(items, stride)) return AwaitInputs(stamp);

  Item item(p, blockIdx.x, items);
  Item next(p, blockIdx.x + stride, items);
  if (item.own_keys() > 0) {
    // L2 is coherent, so it does no harm to fetch a page that is still being written.
    PrefetchToL2(item.Piece(p.keys), kHeadSize * kPageTokens * sizeof(half));
    PrefetchToL2(item.Piece(p.values), kHeadSize * kPageTokens * sizeof(half));
  }
  SpanAttention<kHeadSize> attention(p, *reinterpret_cast<Shared<kHeadSize>*>(memory));
  AwaitInputs(stamp);
  attention.FetchKeys(item);
  attention.FetchValues(item);
  attention.StageQueries(item);
  __syncthreads();
#pragma unroll 1
  for (int index = blockIdx.x;; index += stride) {
    const Item after_next(p, index + 2 * stride, items);
    attention.AttendToPiece(item, next);
    __syncthreads();
    attention.MergePieces(item);
    if (next.keys == 0) return;
    if (next.row != item.row || next.cache_head != item.cache_head) attention.StageQueries(next);
    __syncthreads();
    attention.FetchValues(next);
    item = next, next = after_next;
  }
}

}  // namespace

Launch SplitAttention(const SplitParams& params, const Hardware& hardware) {
  const int size = params.keys.head_size;
  const auto kernel = size == 32 ? Split<32> : size == 64 ? Split<64> : Split<128>;
  return Launch::Resident(kernel, params, hardware);
}

}  // namespace isofuse::cuda
