// The inner loops of fused attention. One thread does a call; a tile's queries share each load and
// conversion of the cache.
//
// A score is one chain of sums over the head's columns, and a piece's weighted value one chain over
// its keys. Queries and weights are short (portable.h), so their products with f16 are exact.
#include "backends/cpu/kernels/attention_math.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/driver/half.h"
#include "backends/cpu/kernels/row_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention_math.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/weights/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// Part of the cache as a matrix, and as much again that will be wanted next.
struct HalfMatrix {
  static constexpr bool kExact = true;

  HWY_INLINE Vec operator()(int row, int column) const {
    return Widen<hwy::float16_t>(kFloats, data + row * columns + column);
  }
  HWY_INLINE void Prefetch(int row, int column) const {
    __builtin_prefetch(next + row * columns + column);
  }

  const uint16_t* data;
  int rows;
  int columns;
  const uint16_t* next;
};

// Likewise in Q8_0. Keys have a scale for each lane, values one for the whole vector.
template <bool kKeys>
struct CodeMatrix {
  static constexpr bool kExact = false;

  HWY_INLINE Vec operator()(int row, int column) const {
    const Vec scale =
        kKeys ? Widen<hwy::float16_t>(kFloats, scales + row / kCacheBlock * kPageTokens + column)
              : Splat(halves[scales[column / kCacheBlock * kPageTokens + row]]);
    return scale * hn::ConvertTo(kFloats, Widen<int8_t>(kInts, codes + row * columns + column));
  }
  HWY_INLINE void Prefetch(int row, int column) const {
    __builtin_prefetch(next + row * columns + column);
  }

  const int8_t* codes;
  int rows;
  int columns;
  const int8_t* next;
  const uint16_t* scales;
  const HalfTable& halves;
};

// out[query] = in[query] * matrix. Reads and writes on to the end of a pair of vectors.
template <int kQueries, typename CacheMatrix>
HWY_INLINE void Times(const float* const* in, const CacheMatrix& matrix, float* const* out) {
  for (int column = 0; column < matrix.columns; column += 2 * kLanes) {
    Vec sums[kQueries][2];
    ISOFUSE_UNROLL
    for (auto& sum : sums) sum[0] = sum[1] = hn::Zero(kFloats);
    for (int row = 0; row < matrix.rows; ++row) {
      matrix.Prefetch(row, column);
      const Vec left = matrix(row, column);
      const Vec right = matrix(row, column + kLanes);
      ISOFUSE_UNROLL
      for (int query = 0; query < kQueries; ++query) {
        const Vec factor = Splat(in[query][row]);
        sums[query][0] = AddProduct<CacheMatrix::kExact>(sums[query][0], factor, left);
        sums[query][1] = AddProduct<CacheMatrix::kExact>(sums[query][1], factor, right);
      }
    }
    ISOFUSE_UNROLL
    for (int query = 0; query < kQueries; ++query) {
      Write(sums[query][0], out[query] + column);
      Write(sums[query][1], out[query] + column + kLanes);
    }
  }
}

// Turns a query's scores for the piece at position `first` into weights, 0 for keys it cannot see.
HWY_INLINE void Weigh(const QueryTile& tile, int query, int first, float* scores,
                      SoftmaxState& piece) {
  const Vec oldest = Splat(static_cast<float>(tile.FirstVisible(query) - first));
  const Vec newest = Splat(static_cast<float>(tile.positions[query] - first));
  if (tile.soft_cap > 0) {
    for (int i = 0; i < kAttentionPiece; i += kLanes) {
      Write(Capped(hn::Mul(Read(scores + i), Splat(tile.scale)), tile.soft_cap), scores + i);
    }
  }
  float scale = tile.soft_cap > 0 ? 1 : tile.scale;
  if (const ScoreBias& bias = tile.biases[query]; bias.mask != nullptr || bias.slope != 0) {
    for (int key = first; key < std::min(first + kAttentionPiece, tile.positions[query] + 1);
         ++key) {
      float& score = scores[key - first];
      score = score * scale - bias.slope * static_cast<float>(std::abs(bias.position - key));
      if (bias.mask != nullptr) score += bias.mask[key];
    }
    scale = 1;
  }
  constexpr int kVectors = kAttentionPiece / kLanes;
  Vec scaled[kVectors];
  Vec peak = Splat(-kInfinity);
  ISOFUSE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const Vec slot = Counting(i * kLanes);
    const auto seen = hn::And(hn::Ge(slot, oldest), hn::Le(slot, newest));
    const Vec score = hn::Mul(Read(scores + i * kLanes), Splat(scale));
    scaled[i] = hn::IfThenElse(seen, score, Splat(-kInfinity));
    peak = hn::Max(peak, scaled[i]);
  }
  piece.peak = Largest(peak);
  LaneSums sums;
  ISOFUSE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const Vec weight = Short(ExpBelowOne(scaled[i] - Splat(piece.peak)));
    Write(weight, scores + i * kLanes);
    sums.parts[i % kParts] = hn::Add(sums.parts[i % kParts], weight);
  }
  piece.weight = Total(sums);
}

void MergeInto(const SoftmaxState& later, int head_size, SoftmaxState& state) {
  if (later.peak == -kInfinity) return;
  const SoftmaxState& high = later.peak > state.peak ? later : state;
  const SoftmaxState& low = later.peak > state.peak ? state : later;
  const Vec decay = ExpBelowOne(Splat(low.peak - high.peak));
  for (int i = 0; i < head_size; i += kLanes) {
    Write(Read(low.values + i) * decay + Read(high.values + i), state.values + i);
  }
  state.weight = low.weight * hn::GetLane(decay) + high.weight;
  state.peak = high.peak;
}

template <int kQueries>
HWY_FLATTEN void AttendPieces(const QueryTile& tile, int span, SoftmaxState* states) {
  if constexpr (kQueries > 1) {
    if (tile.count < kQueries) return AttendPieces<kQueries - 1>(tile, span, states);
  }
  SoftmaxState pieces[kQueries];
  alignas(64) float scores[kQueries][kAttentionPiece];
  alignas(64) float queries[kQueries][kMaxHeadSize];
  const float* query_rows[kQueries];
  float* score_rows[kQueries];
  float* value_rows[kQueries];
  for (int query = 0; query < kQueries; ++query) {
    cpu::Shorten(ConstRow(tile.queries[query], tile.keys.size),
                 Row(queries[query], tile.keys.size));
    query_rows[query] = queries[query];
    score_rows[query] = scores[query];
    value_rows[query] = pieces[query].values;
    for (int i = 0; i < tile.values.size; i += kLanes) Write(Splat(0), states[query].values + i);
  }
  const int size = tile.keys.size;
  const int last = tile.positions[kQueries - 1];
  const int end = std::min((span + 1) * kAttentionSpan, last + 1);
  const int begin = std::max(span * kAttentionSpan, tile.FirstVisible(0));
  const CachedHead& keys = tile.keys;
  const CachedHead& values = tile.values;
  for (int index = begin / kAttentionPiece; index * kAttentionPiece < end; ++index) {
    const int first = index * kAttentionPiece;
    const int next = std::min(index + 1, last / kAttentionPiece);
    if (keys.quantised) {
      const CodeMatrix<true> matrix = {keys.codes(index),     size,
                                       kAttentionPiece,       values.codes(index),
                                       keys.scales(index, 0), Halves()};
      Times<kQueries>(query_rows, matrix, score_rows);
    } else {
      const HalfMatrix matrix = {keys.piece(index), size, kAttentionPiece, values.piece(index)};
      Times<kQueries>(query_rows, matrix, score_rows);
    }
    for (int query = 0; query < kQueries; ++query)
      Weigh(tile, query, first, scores[query], pieces[query]);
    // Slots up to the tile's last position hold finite values, so a weight of 0 hides them.
    const int written = std::min(kAttentionPiece, end - first);
    if (values.quantised) {
      const CodeMatrix<false> matrix = {values.codes(index),     written, size, keys.codes(next),
                                        values.scales(index, 0), Halves()};
      Times<kQueries>(score_rows, matrix, value_rows);
    } else {
      const HalfMatrix matrix = {values.piece(index), written, size, keys.piece(next)};
      Times<kQueries>(score_rows, matrix, value_rows);
    }
    for (int query = 0; query < kQueries; ++query) MergeInto(pieces[query], size, states[query]);
  }
}

void AttendSpan(const QueryTile& tile, int span, SoftmaxState* states) {
  AttendPieces<kTileQueries>(tile, span, states);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(AttendSpan);
HWY_EXPORT(MergeInto);

void AttendSpan(const QueryTile& tile, int span, SoftmaxState* states) {
  HWY_DYNAMIC_DISPATCH(AttendSpan)(tile, span, states);
}

void Merge(const SoftmaxState& later, int head_size, SoftmaxState& state) {
  HWY_DYNAMIC_DISPATCH(MergeInto)(later, head_size, state);
}

}  // namespace isofuse::cpu
#endif
