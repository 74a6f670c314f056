// A block's attention to one span of one cache head, for all the queries that share it.
//
// Each warp takes one piece. The pieces' states meet in shared memory, where a thread merges two
// columns of one head. Keys wait in registers and values in shared memory; each is refilled as soon
// as it has been used, so one of the two is always on its way. Codes are small enough to wait in
// L2.
//
// In a short context every instruction runs once, and fetching it takes longer than running it. So
// loops stay rolled where they can, and indices are worked out before the inputs are awaited.
#pragma once

#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {

static_assert(kWarps == kSpanPieces);

template <int kHeadSize>
struct SpanMemory {
  // The padding keeps the rows that one instruction touches in different banks.
  uint4 queries[kMaxQueryGroup][kHeadSize / 8 + (kHeadSize % 64 == 0 ? 4 : 0)];
  uint4 own_key[kHeadSize / 8];  // See PatchOwnKey.
  // A lane replaces each 16 bytes of values with what PieceWeights::Times makes of them.
  union {
    uint4 cached;
    float4 weighted;
    float2 sides[2];
  } values[kWarps][HeadShape<kHeadSize>::kValueTiles][kWarpSize];
  float2 weights[kWarps][kMaxQueryGroup];
};

// What some keys give for two columns of one query.
struct PairState {
  __device__ void Merge(const PairState& later) {
    const Rescale rescale(weights.x, later.weights.x);
    weights = {rescale.max, rescale(weights.y, later.weights.y)};
    values = {rescale(values.x, later.values.x), rescale(values.y, later.values.y)};
  }

  float2 weights = {-kInfinity, 0};  // The maximum and the sum.
  float2 values = {0, 0};
};

// One span of one part of a cache head, and the calling warp's piece of it.
template <int kParts, AttentionKind kKind>
struct SpanItem {
  __device__ static bool IsFixed(const SplitParams& p) {
    return kKind == AttentionKind::kGeneral && p.in_arena;
  }

  __device__ static unsigned Count(const SplitParams& p) {
    const int spans =
        IsFixed(p) ? CeilDiv(p.rows, p.rows_together()) * p.fixed_spans() : *p.tables.span_count;
    return spans * p.keys.heads * kParts;
  }

  // The block's first item from `first` on that has keys in the window. If none has, nor has this.
  __device__ SpanItem(const SplitParams& p, unsigned first, unsigned items) {
    for (index = first; index < items; index += gridDim.x) {
      span = index / kParts / p.keys.heads;
      const int cache_head = index / kParts % p.keys.heads;
      first_head = cache_head * p.group;
      piece = (IsFixed(p) ? PlaceInFixedKeys(p) : PlaceInSequence(p)) * p.keys.heads + cache_head;
      if (keys - p.window < kAttentionSpan) return;
    }
    keys = 0;
  }

  // These two give the warp's page.
  __device__ PageId PlaceInSequence(const SplitParams& p) {
    const KeySpan& table = p.tables.spans[span];
    row = table.row, keys = table.keys, alone = table.alone;
    if (kKind == AttentionKind::kGeneral) first_key = table.first_key;
    return table.pages[threadIdx.x / kWarpSize];
  }

  __device__ PageId PlaceInFixedKeys(const SplitParams& p) {
    const int spans = p.fixed_spans();
    row = span / spans * p.rows_together();
    rows = min(p.rows - row, p.rows_together());
    first_key = span % spans * kAttentionSpan;
    span = row * spans + span % spans;
    keys = p.fixed_keys - first_key, alone = spans == 1;
    return first_key / kPageTokens + threadIdx.x / kWarpSize;
  }

  // Queries count through the heads of the group before the rows.
  __device__ unsigned queries(const SplitParams& p) const { return rows * p.group; }
  __device__ int RowsBefore(const SplitParams& p, int query) const {
    return kKind == AttentionKind::kGeneral ? min(query / p.group, rows - 1) : 0;
  }
  __device__ int Head(const SplitParams& p, int query) const {
    return first_head + (kKind == AttentionKind::kGeneral ? query % p.group : query);
  }

  __device__ int own_keys() const {
    return keys - static_cast<int>(threadIdx.x / kWarpSize) * kAttentionPiece;
  }
  // The page of a piece before the window may have gone to another sequence.
  __device__ bool SeesPiece(const SplitParams& p) const {
    return static_cast<unsigned>(own_keys() - 1) < p.window + kAttentionPiece - 1u;
  }
  __device__ int part() const { return index % kParts; }

  unsigned index;
  int span = 0;
  int first_head = 0;  // Of the queries.
  unsigned piece = 0;  // Among all of a cache.
  int row = 0;
  int keys;
  int alone = 0;
  // General only.
  int rows = 1;
  int first_key = 0;
};

template <int kHeadSize, AttentionKind kKind>
class SpanAttention {
 public:
  using Head = HeadShape<kHeadSize>;
  using Work = SpanItem<Head::kParts, kKind>;

  __device__ SpanAttention(const SplitParams& p, SpanMemory<kHeadSize>& shared)
      : p_(p), shared_(shared), values_(shared.values[threadIdx.x / kWarpSize]) {
    for (unsigned i = threadIdx.x; i < kMaxQueryGroup * kChunks; i += kThreads)
      shared.queries[i / kChunks][i % kChunks] = {};
    __syncthreads();
  }

  // L2 is coherent, so it does no harm to fetch a page that is still being written.
  __device__ void Prefetch(const Work& item) const {
    if (!item.SeesPiece(p_)) return;
    PrefetchToL2(Keys(item), kKeyBytes);
    PrefetchToL2(Values(item), kKeyBytes / Head::kParts);
  }

  __device__ void FetchKeys(const Work& item) {
    if constexpr (kQuantised) {
      Prefetch(item);
    } else if (item.SeesPiece(p_)) {
      if constexpr (kHeldChunks < Head::kQueryLoads) PrefetchToL2(Keys(item), kKeyBytes);
#pragma unroll
      for (int i = 0; i < 4 * kHeldChunks; ++i) keys_[i % 4][i / 4] = LoadKeys(item, i % 4, i / 4);
    }
  }

  __device__ void FetchValues(const Work& item) {
    if constexpr (!kQuantised) {
      if (!item.SeesPiece(p_)) return;
#pragma unroll
      for (int i = 0; i < Head::kValueTiles; ++i) {
        CopyLaneAsync(&values_[i][Lane()].cached, Values(item) + i * kWarpSize + Lane());
      }
    }
  }

  // The last warps do this, as they are the likeliest to have no keys.
  __device__ void StageQueries(const Work& item) {
#pragma unroll 1
    for (unsigned i = kThreads - 1 - threadIdx.x; i < item.queries(p_) * kChunks; i += kThreads) {
      const unsigned first = QueryIndex(item, i / kChunks) * kHeadSize + i % kChunks * 8;
      shared_.queries[i / kChunks][i % kChunks] = QueryHalves(
          p_.queries + first, p_.tables.faults, item.row + item.RowsBefore(p_, i / kChunks));
    }
  }

  // For the warp that holds the row's own key, if that was fetched before it was in the cache.
  __device__ void PatchOwnKey(const Work& item) {
    static_assert(kHeldChunks == Head::kQueryLoads && !kQuantised);
#pragma unroll
    for (int i = 0; i < 4 * kHeldChunks; ++i) {
      if (i % 4 * 8 + Lane() / 4 == item.own_keys() - 1)
        keys_[i % 4][i / 4] = shared_.own_key[i / 4 * 4 + Lane() % 4];
    }
  }

  // Leaves the piece's state in shared memory.
  __device__ void AttendToPiece(const Work& item, const Work& next) {
    if (!item.SeesPiece(p_)) return FetchKeys(next);
    const int seen = item.own_keys();
    const int g = Lane() / 4;
    const int t = Lane() % 4;
    const uint32_t visible = VisibleKeys(seen, p_.window);
    const auto bias = [&](int query) {
      return ScoreBias<kKind>(p_, item.row + item.RowsBefore(p_, query), item.Head(p_, query));
    };
    const PieceWeights weights(Powers(Dots(item), p_.scale, {visible, visible},
                                      {bias(g), bias(g + 8)}, item.first_key + item.keys - seen));
    FetchKeys(next);
    if constexpr (kQuantised) {
      WeighCodes(item, weights, ValueMask(seen));
    } else {
      WeighHalves(weights, ValueMask(seen));
    }
    if (t < 2) {
      shared_.weights[threadIdx.x / kWarpSize][t * 8 + g] =
          t == 0 ? float2{weights.max[0], weights.sum[0]} : float2{weights.max[1], weights.sum[1]};
    }
  }

  // Calls deliver(query, column of the part, state). Neighbouring threads follow the order of
  // `values`: four pairs of columns, of four heads.
  template <typename Deliver>
  __device__ void MergePieces(const Work& item, Deliver deliver) {
    constexpr unsigned kHeadsAtOnce = kThreads / (Head::kColumns / 2);
    const unsigned t = threadIdx.x % 4;
    const unsigned tile = threadIdx.x / 4 / kHeadsAtOnce;
    if (tile >= Head::kValueTiles) return;
    const int first_piece = max(item.keys - p_.window, 0) / kAttentionPiece;
    const int pieces = min(CeilDiv(item.keys, kAttentionPiece), kSpanPieces);
#pragma unroll 1
    for (unsigned g = threadIdx.x / 4 % kHeadsAtOnce; g < item.queries(p_); g += kHeadsAtOnce) {
      PairState state;
#pragma unroll 1
      for (int piece = first_piece; piece < pieces; ++piece) {
        state.Merge(
            {shared_.weights[piece][g], shared_.values[piece][tile][g % 8 * 4 + t].sides[g / 8]});
      }
      deliver(g, tile * 8 + t * 2, state);
    }
  }

  __device__ void StoreResult(const Work& item, int query, int column, PairState state) const {
    const unsigned at = QueryIndex(item, query) * kHeadSize + item.part() * Head::kColumns + column;
    const Normaliser normalised(p_, item.Head(p_, query), state.weights.x, state.weights.y);
    *reinterpret_cast<float2*>(p_.out + at) = {normalised(state.values.x),
                                               normalised(state.values.y)};
  }

  __device__ void StoreState(const Work& item, int query, int column, PairState state) const {
    column += item.part() * Head::kColumns;
    const int head = item.Head(p_, query);
    const int span = item.span + item.RowsBefore(p_, query) * p_.fixed_spans();
    *reinterpret_cast<float2*>(p_.states.Values(head * kHeadSize + column, span)) = state.values;
    if (column == 0) *p_.states.Weights(head, span) = state.weights;
  }

 private:
  static constexpr unsigned kChunks = kHeadSize / 8;
  static constexpr int kHeldChunks = Head::kQueryLoads / Head::kParts;
  static constexpr bool kQuantised = kKind == AttentionKind::kQuantised;
  static constexpr int kKeyBytes = kQuantised ? Head::kKeyBlocks * sizeof(CodeBlock)
                                              : Head::kKeyLoads * kWarpSize * sizeof(uint4);

  // Among the heads of all rows.
  __device__ unsigned QueryIndex(const Work& item, int query) const {
    return (item.row + item.RowsBefore(p_, query)) * p_.heads() + item.Head(p_, query);
  }

  __device__ DotProducts Dots(const Work& item) const {
    const auto query = [&](int side, int chunk) {
      return shared_.queries[side * 8 + Lane() / 4][chunk * 4 + Lane() % 4];
    };
    if constexpr (kQuantised) {
      return DotProducts::OfCodes<Head::kKeyBlocks>(query,
                                                    reinterpret_cast<const CodeBlock*>(Keys(item)));
    } else {
      return DotProducts::OfHalves<Head::kQueryLoads>(query, [&](int n, int chunk) {
        return chunk < kHeldChunks ? keys_[n][chunk % kHeldChunks] : LoadKeys(item, n, chunk);
      });
    }
  }

  __device__ void WeighHalves(const PieceWeights& weights, const ValueMask& mask) {
    AwaitLaneCopies();
#pragma unroll 1
    for (int first = 0; first < Head::kValueTiles; first += 4) {
      uint4 cached[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) cached[i] = values_[first + i][Lane()].cached;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values_[first + i][Lane()].weighted = weights.Times(mask(cached[i]));
    }
  }

  __device__ void WeighCodes(const Work& item, const PieceWeights& weights, const ValueMask& mask) {
    const auto* blocks = reinterpret_cast<const CodeBlock*>(Values(item));
#pragma unroll
    for (int block = 0; block < Head::kValueBlocks; ++block) {
      const PieceWeights scaled = weights.Scaled(mask(LaneScales(blocks[block])));
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values_[block * 4 + i][Lane()].weighted = scaled.Times(LaneCodes(blocks[block], i));
    }
  }

  __device__ const uint4* Keys(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.keys.data) + size_t{item.piece} * (kKeyBytes / 16);
  }

  __device__ const uint4* Values(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.values.data) +
           size_t{item.piece * Head::kParts + item.part()} * (kKeyBytes / Head::kParts / 16);
  }

  __device__ uint4 LoadKeys(const Work& item, int n, int chunk) const {
    return __ldcs(Keys(item) + (n * Head::kQueryLoads + chunk) * kWarpSize + Lane());
  }

  const SplitParams& p_;
  SpanMemory<kHeadSize>& shared_;
  decltype(shared_.values[0]) values_;
  uint4 keys_[4][kHeldChunks] = {};
};

}  // namespace isofuse::cuda
