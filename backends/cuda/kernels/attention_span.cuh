// A block's attention to one span of one cache head, for all the queries that share it.
//
// Each warp works out the weights of one piece, and then applies all pieces' weights to its own
// columns of the values. Keys wait in registers and values in shared memory; each is refilled as
// soon as it has been used, so one of the two is always on its way. Keys in codes are small enough
// to wait in L2.
//
// In a short context every instruction runs once, and fetching it takes longer than running it. So
// loops stay rolled where they can, and indices are worked out before the inputs are awaited.
#pragma once

#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {

static_assert(kWarps == kSpanPieces);

// As the tensor cores take them. Spare queries may be anything, as nothing comes of them.
template <int kHeadSize>
struct SharedQueries {
  __device__ uint32_t& Pair(unsigned query, unsigned column) {
    Fragment& fragment = steps[column / 32 * 2 + column / 4 % 2][query % 8 * 4 + column / 8 % 4];
    return fragment.pairs[(column & 2) + query / 8];
  }

  Fragment steps[kHeadSize / 16][kWarpSize];
};

// The weights of a piece, on their way to the other warps.
struct SharedWeights {
  __device__ void Store(const PieceWeights& weights, const Bases& own_bases) {
    fragments[0][Lane()] = weights.fragments[0];
    fragments[1][Lane()] = weights.fragments[1];
    if (Lane() % 4 == 0) bases[Lane() / 4] = {own_bases.top, own_bases.bottom};
  }

  __device__ PieceWeights Load() const { return {{fragments[0][Lane()], fragments[1][Lane()]}}; }

  __device__ Bases LoadBases() const {
    const float2 own = bases[Lane() / 4];
    return {own.x, own.y};
  }

  Fragment fragments[2][kWarpSize];
  float2 bases[kMaxQueryGroup / 2];
};

template <int kHeadSize, AttentionKind kKind>
struct SpanMemory {
  union {
    SharedQueries<kHeadSize> queries;
    SharedWeights weights[kSpanPieces];
  };
  uint4 own_key[kHeadSize / 8];  // See PatchOwnKey.
  PieceValues<kHeadSize, kKind == AttentionKind::kQuantised> values[kSpanPieces];
  float2 peaks[kSpanPieces][kMaxQueryGroup / 2];
};

// What some keys give for one query, in two columns of each of kTiles neighbouring tiles.
template <int kTiles>
struct PairStates {
  float2 weights;  // The base and the sum.
  float2 values[kTiles];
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
  // It reads the table even past `items`, rather than wait to know that number.
  __device__ SpanItem(const SplitParams& p, unsigned first, unsigned items) {
    for (index = first;; index += gridDim.x) {
      span = index / kParts / p.keys.heads;
      cache_head = index / kParts - span * p.keys.heads;
      first_head = cache_head * p.group;
      piece = (IsFixed(p) ? PlaceInFixedKeys(p) : PlaceInSequence(p)) * p.keys.heads + cache_head;
      keys = index < items ? keys : 0;
      if (keys - p.window < kAttentionSpan) return;
    }
  }

  // These two give the warp's page.
  __device__ PageId PlaceInSequence(const SplitParams& p) {
    const KeySpan& table = p.tables.spans[min(span, p.states.capacity - 1)];
    row = table.row, keys = table.keys, first_key = table.first_key;
    alone = table.alone, settled = threadIdx.x / kWarpSize < table.settled_pieces;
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

  __device__ int position() const { return first_key + keys - 1; }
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
  int cache_head = 0;
  int first_head = 0;  // Of the queries.
  unsigned piece = 0;  // Among all of a cache.
  int row = 0;
  int keys;
  int alone = 0;
  bool settled = false;  // Whether the piece may be read before the inputs are awaited.
  int first_key = 0;
  int rows = 1;  // General only.
};

template <int kHeadSize, AttentionKind kKind>
class SpanAttention {
 public:
  using Head = HeadShape<kHeadSize>;
  using Work = SpanItem<Head::kParts, kKind>;

  __device__ SpanAttention(const SplitParams& p, SpanMemory<kHeadSize, kKind>& shared)
      : p_(p), shared_(shared) {}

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
      const uint4* from = Opaque(Keys(item) + Lane());
#pragma unroll
      for (int i = 0; i < 4 * kHeldChunks; ++i) keys_[i % 4][i / 4] = LoadKeys(from, i % 4, i / 4);
    }
  }

  __device__ void FetchValues(const Work& item) {
    if (!item.SeesPiece(p_)) return;
    constexpr int kWords = sizeof(shared_.values[0]) / sizeof(uint4);
    auto* to = reinterpret_cast<uint4*>(&shared_.values[OwnPiece()]) + Lane();
    const uint4* from = Opaque(Values(item) + Lane());
#pragma unroll
    for (int first = 0; first < kWords; first += kWarpSize) {
      if (first + Lane() < kWords) CopyLaneAsync(to + first, from + first);
    }
  }

  // The last warps do this, as they are the likeliest to have no keys.
  __device__ void StageQueries(const Work& item) {
#pragma unroll 1
    for (unsigned i = kThreads - 1 - threadIdx.x; i < item.queries(p_) * kChunks; i += kThreads) {
      const unsigned query = i / kChunks;
      const unsigned column = i % kChunks * 8;
      const uint4 halves = QueryHalves(p_.queries + (QueryIndex(item, query) * kHeadSize + column),
                                       p_.tables.faults, item.row + item.RowsBefore(p_, query));
#pragma unroll
      for (int n = 0; n < 4; ++n) shared_.queries.Pair(query, column + 2 * n) = Word(halves, n);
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

  // For the whole block, once each warp has staged its queries.
  __device__ void FindWeights(const Work& item, const Work& next) {
    const bool sees = item.SeesPiece(p_);
    Scores scores;
    float2 peaks = {-kInfinity, -kInfinity};
    __syncthreads();
    if (sees) scores = ScoresOf(item), peaks = scores.Peaks();
    if (Lane() % 4 == 0) shared_.peaks[OwnPiece()][Lane() / 4] = peaks;
    __syncthreads();
    if (sees) {
      Bases bases;
#pragma unroll
      for (unsigned piece = 0; piece < kSpanPieces - 1; ++piece) {
        const Bases raised = bases.Raised<kKind>(shared_.peaks[piece][Lane() / 4]);
        if (piece < OwnPiece()) bases = raised;
      }
      bases = bases.Raised<kKind>(peaks);
      shared_.weights[OwnPiece()].Store(PieceWeights::Of({scores, bases}), bases);
    }
    FetchKeys(next);
    AwaitLaneCopies();
    __syncthreads();
  }

  // Calls deliver(query, first column of the part, PairStates).
  template <typename Deliver>
  __device__ void WeighValues(const Work& item, Deliver deliver) const {
    constexpr int kTiles = CeilDiv(Head::kValueTiles, kWarps);
    static_assert(Head::kValueTiles % kTiles == 0);
    const unsigned first_tile = threadIdx.x / kWarpSize * kTiles;
    if (first_tile >= Head::kValueTiles) return;
    const SpanChain<kTiles> span = Chain<kTiles>(item, first_tile);
#pragma unroll 1
    for (unsigned query = Lane() / 4; query < item.queries(p_); query += kMaxQueryGroup / 2) {
      const bool top = query < kMaxQueryGroup / 2;
      const auto side = [&](const float(&four)[4]) {
        return top ? float2{four[0], four[1]} : float2{four[2], four[3]};
      };
      PairStates<kTiles> states = {
          {top ? span.bases.top : span.bases.bottom, side(span.weight[0]).x}};
#pragma unroll
      for (int i = 0; i < kTiles; ++i) states.values[i] = side(span.values[i]);
      deliver(query, first_tile * 8 + Lane() % 4 * 2, states);
    }
  }

  template <int kTiles>
  __device__ void StoreResult(const Work& item, int query, int column,
                              const PairStates<kTiles>& states) const {
    const unsigned at = QueryIndex(item, query) * kHeadSize + item.part() * Head::kColumns + column;
    const Normaliser normalised(p_, item.Head(p_, query), states.weights.x, states.weights.y);
    auto* to = reinterpret_cast<float2*>(p_.out + at);
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      to[4 * i] = {normalised(states.values[i].x), normalised(states.values[i].y)};
  }

  template <int kTiles>
  __device__ void StoreState(const Work& item, int query, int column,
                             const PairStates<kTiles>& states) const {
    column += item.part() * Head::kColumns;
    const int head = item.Head(p_, query);
    const int span = item.span + item.RowsBefore(p_, query) * p_.fixed_spans();
    auto* to = reinterpret_cast<float2*>(p_.states.Values(head * kHeadSize + column, span));
#pragma unroll
    for (int i = 0; i < kTiles; ++i) to[4 * i] = states.values[i];
    if (column == 0) *p_.states.Weights(head, span) = states.weights;
  }

 private:
  static constexpr unsigned kChunks = kHeadSize / 8;
  static constexpr int kHeldChunks = Head::kQueryLoads / Head::kParts;
  static constexpr bool kQuantised = kKind == AttentionKind::kQuantised;
  static constexpr int kKeyBytes = kQuantised ? Head::kKeyBlocks * sizeof(CodeBlock)
                                              : Head::kKeyLoads * kWarpSize * sizeof(uint4);

  __device__ static unsigned OwnPiece() { return threadIdx.x / kWarpSize; }

  // Among the heads of all rows.
  __device__ unsigned QueryIndex(const Work& item, int query) const {
    return (item.row + item.RowsBefore(p_, query)) * p_.heads() + item.Head(p_, query);
  }

  __device__ DotProducts Dots(const Work& item) const {
    const auto query = [&](int step) { return shared_.queries.steps[step][Lane()]; };
    if constexpr (kQuantised) {
      return DotProducts::OfCodes<Head::kKeyBlocks>(query,
                                                    reinterpret_cast<const CodeBlock*>(Keys(item)));
    } else {
      const uint4* from = Opaque(Keys(item) + Lane());
      return DotProducts::OfHalves<Head::kQueryLoads>(query, [&](int n, int chunk) {
        return chunk < kHeldChunks ? keys_[n][chunk % kHeldChunks] : LoadKeys(from, n, chunk);
      });
    }
  }

  __device__ Scores ScoresOf(const Work& item) const {
    const uint32_t visible = VisibleKeys(item.own_keys(), p_.window);
    const auto bias = [&](int query) {
      return ScoreBias<kKind>(p_, item.row + item.RowsBefore(p_, query), item.Head(p_, query));
    };
    return Scores::Of(Dots(item), p_.scale, {visible, visible},
                      {bias(Lane() / 4), bias(Lane() / 4 + 8)},
                      item.first_key + OwnPiece() * kAttentionPiece);
  }

  template <int kTiles>
  __device__ SpanChain<kTiles> Chain(const Work& item, unsigned first_tile) const {
    SpanChain<kTiles> span;
    const auto add = [&](unsigned piece, auto filter) {
      const PieceWeights weights = shared_.weights[piece].Load();
      span.MoveTo(shared_.weights[piece].LoadBases());
      span.Add(weights, shared_.values[piece], first_tile, filter);
    };
    const unsigned first = max(item.keys - p_.window, 0) / kAttentionPiece;
    if (first == 0 && item.keys >= kAttentionSpan) {
      // Unrolled, a piece's loads and factors do not wait for the chain.
#pragma unroll
      for (unsigned piece = 0; piece < kSpanPieces; ++piece)
        add(piece, [](uint4 values) { return values; });
      return span;
    }
    const unsigned last = min(item.keys - 1u, kAttentionSpan - 1u) / kAttentionPiece;
    const ValueMask mask(item.keys - last * kAttentionPiece);
#pragma unroll 1
    for (unsigned piece = first; piece <= last; ++piece)
      add(piece, [&](uint4 values) { return mask(values, piece == last); });
    return span;
  }

  __device__ const uint4* Keys(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.keys.data) + size_t{item.piece} * (kKeyBytes / 16);
  }

  __device__ const uint4* Values(const Work& item) const {
    return reinterpret_cast<const uint4*>(p_.values.data) +
           size_t{item.piece * Head::kParts + item.part()} * (kKeyBytes / Head::kParts / 16);
  }

  __device__ static uint4 LoadKeys(const uint4* of_lane, int n, int chunk) {
    return __ldcs(of_lane + (n * Head::kQueryLoads + chunk) * kWarpSize);
  }

  const SplitParams& p_;
  SpanMemory<kHeadSize, kKind>& shared_;
  uint4 keys_[4][kHeldChunks] = {};
};

}  // namespace isofuse::cuda
