// The inner loops of every product. One thread does a call, reading the weights where they lie.
//
// Weights are decoded to their exact f32 values. Within a segment (graph/plan/reductions.h), column
// k goes by one fused multiply-add into lane k % 16, in rising order, and the lanes are folded as
// in lanes-inl.h. The segments' sums are added left to right. Both paths below do exactly that:
//
//   Stream   a token or two: limited by memory, so weights go from registers into the sums.
//   Panels   more tokens: limited by arithmetic, so weights are decoded once into the cache, and
//            tiles of tokens by rows keep their sums in registers.
#include "backends/cpu/dot_products.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/dot_products.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/decoders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

constexpr int kCacheLine = 64;

// A tile's sums, one vector of each token and one of weights just fit the registers.
constexpr int kTileRows = 4;
constexpr int kTileTokens = HWY_TARGET == HWY_AVX2 ? 3 : 6;

// Consecutive rows of a weight.
struct WeightRows {
  // Tiles are always whole: past the end they repeat the last row, and drop those sums.
  const uint8_t* operator[](int row) const { return data + std::min(row, count - 1) * bytes; }

  const uint8_t* data;
  size_t bytes;
  int count;
  int depth;
};

// Values as __builtin_prefetch takes them.
enum CacheLevel { kSecondLevel = 2, kFirstLevel = 3 };

template <int kBytes, CacheLevel kLevel>
HWY_INLINE void Prefetch(const void* first) {
  ISOFUSE_UNROLL
  for (int offset = 0; offset < kBytes; offset += kCacheLine) {
    __builtin_prefetch(static_cast<const uint8_t*>(first) + offset, 0, kLevel);
  }
}

// Adds the first `count` of a tile's sums for one token to `out`.
HWY_INLINE void Accumulate(const float* sums, int count, float* out) {
  const hn::CappedTag<float, kTileRows> tag;
  if (HWY_LIKELY(count >= kTileRows && hn::MaxLanes(tag) == kTileRows)) {
    hn::StoreU(hn::Add(hn::LoadU(tag, out), hn::LoadU(tag, sums)), tag, out);
  } else {
    for (int row = 0; row < std::min(count, kTileRows); ++row) out[row] += sums[row];
  }
}

// Left alone, the compiler lays each row's chain out in one piece, and the processor then waits for
// every addition.
HWY_INLINE Vec InOrder(Vec sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

// Walks along the rows of a tile, block by block. While it multiplies one it opens the next: that
// is a long chain of dependent steps, behind which the multiplications would otherwise queue.
template <typename Decoder, int... kRow>
class TileWalk {
  static_assert(sizeof...(kRow) == kTileRows);

 public:
  // `decoders` has room for two of each row.
  HWY_INLINE TileWalk(const float* input, const WeightRows& rows, int first, Decoder* decoders,
                      const HalfTable& halves)
      : rows_{rows[first + kRow]...},
        next_tile_(rows_[0] + kTileRows * rows.bytes),
        input_(input),
        end_(input + rows.depth),
        open_(decoders),
        opening_(decoders + kTileRows),
        halves_(halves) {
    (open_[kRow].Open(rows_[kRow], halves), ...);
  }

  bool done() const { return input_ == end_; }

  // Gives each row's sum over the next `columns`, or as many as are left.
  HWY_INLINE void Multiply(int columns, float* totals) {
    const float* const stop = input_ + std::min<ptrdiff_t>(columns, end_ - input_);
    LaneSums sums[kTileRows] = {};
    do {
      ISOFUSE_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        Prefetch<kRunBytes, kFirstLevel>(next_tile_ + run * kRunBytes);
        (OpenNext<kRow>(run), ...);
        (AddRun<kRow>(run, sums[kRow]), ...);
      }
      std::swap(open_, opening_);
      ((rows_[kRow] += Decoder::kBytes), ...);
      next_tile_ += kTileRows * Decoder::kBytes;
      input_ += Decoder::kWeights;
    } while (input_ != stop);
    Fold<kTileRows>(sums, totals);
  }

 private:
  static constexpr int kRuns = Decoder::kWeights / Decoder::kRun;
  static constexpr int kRunBytes = kTileRows * Decoder::kBytes / kRuns;

  template <int kOwn>
  HWY_INLINE void OpenNext(int run) {
    if (kOwn % kRuns != run || input_ + Decoder::kWeights == end_) return;
    opening_[kOwn].Open(rows_[kOwn] + Decoder::kBytes, halves_);
  }

  template <int kOwn>
  HWY_INLINE void AddRun(int run, LaneSums& sums) const {
    open_[kOwn].Decode(rows_[kOwn], halves_, run * Decoder::kRun, [&](int i, Vec weights) HWY_ATTR {
      Vec& sum = sums.parts[i / kLanes % kParts];
      sum = InOrder(hn::MulAdd(weights, Read(input_ + i), sum));
    });
  }

  const uint8_t* rows_[kTileRows];
  const uint8_t* next_tile_;
  const float* input_;
  const float* end_;
  Decoder* open_;
  Decoder* opening_;
  const HalfTable& halves_;
};

template <typename Decoder>
HWY_NOINLINE HWY_FLATTEN void Stream(const float* input, WeightRows rows, float* out) {
  const HalfTable& halves = Halves();
  const int segment = SegmentLength(rows.depth);
  Decoder decoders[2 * kTileRows];
  for (int first = 0; first < rows.count; first += kTileRows) {
    TileWalk<Decoder, 0, 1, 2, 3> walk(input, rows, first, decoders, halves);
    while (!walk.done()) {
      float totals[RoundUp(kTileRows, kLanes)];
      walk.Multiply(segment, totals);
      Accumulate(totals, rows.count - first, out + first);
    }
  }
}

// Where a weight lies among those of a tile, which are in the order in which MultiplyTile reads.
HWY_INLINE int PanelIndex(int row, int column) {
  return (column / kSumLanes * kTileRows + row) * kSumLanes + column % kSumLanes;
}

// Decodes `length` columns from `first_column` of every row, one tile after another.
template <typename Decoder>
HWY_NOINLINE HWY_FLATTEN void DecodePanel(WeightRows rows, int first_column, int length,
                                          float* panel) {
  const HalfTable& halves = Halves();
  const size_t segment_bytes = length / Decoder::kWeights * Decoder::kBytes;
  uint8_t padded[Decoder::kBytes] = {};
  for (int row = 0; row < RoundUp(rows.count, kTileRows); ++row) {
    size_t offset = first_column / Decoder::kWeights * Decoder::kBytes;
    float* to = panel + row / kTileRows * kTileRows * length + PanelIndex(row % kTileRows, 0);
    for (int column = 0; column < length; column += Decoder::kWeights) {
      const uint8_t* block = rows[row] + offset;
      Prefetch<Decoder::kBytes, kSecondLevel>(block + segment_bytes);
      if (HWY_UNLIKELY(offset + Decoder::kBytes > rows.bytes)) {
        std::copy(block, rows[row] + rows.bytes, padded);
        block = padded;
      }
      Decoder decoder;
      decoder.Open(block, halves);
      ISOFUSE_UNROLL
      for (int run = 0; run < Decoder::kWeights; run += Decoder::kRun) {
        decoder.Decode(block, halves, run,
                       [&](int i, Vec weights) HWY_ATTR { Write(weights, to + PanelIndex(0, i)); });
      }
      offset += Decoder::kBytes;
      to += PanelIndex(0, Decoder::kWeights);
    }
  }
}

// Lanes do not meet before the fold, so narrow vectors take one part of them at a time.
template <int kTokens>
HWY_INLINE void MultiplyTile(const Matrix& input, const float* tile, float* totals) {
  LaneSums sums[kTokens * kTileRows];
  ISOFUSE_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const float* x = input.data + part * kLanes;
    const float* weights = tile + part * kLanes;
    ISOFUSE_UNROLL
    for (int i = 0; i < kTokens * kTileRows; ++i) sums[i].parts[part] = hn::Zero(kFloats);
    const float* const end = x + input.columns;
    do {
      Vec tokens[kTokens];
      ISOFUSE_UNROLL
      for (int token = 0; token < kTokens; ++token) tokens[token] = Read(x + token * input.stride);
      ISOFUSE_UNROLL
      for (int row = 0; row < kTileRows; ++row) {
        const Vec weight = Read(weights + PanelIndex(row, 0));
        ISOFUSE_UNROLL
        for (int token = 0; token < kTokens; ++token) {
          Vec& sum = sums[token * kTileRows + row].parts[part];
          sum = hn::MulAdd(weight, tokens[token], sum);
        }
      }
      x += kSumLanes;
      weights += PanelIndex(0, kSumLanes);
    } while (x < end);
  }
  Fold<kTokens * kTileRows>(sums, totals);
}

// Adds input * panel to `out`, for up to kTokens tokens, which stay in the first-level cache.
template <int kTokens>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(Matrix input, const float* panel, Matrix out) {
  if constexpr (kTokens > 1) {
    if (input.rows < kTokens) return MultiplyPanel<kTokens - 1>(input, panel, out);
  }
  for (int first = 0; first < out.columns; first += kTileRows) {
    float totals[RoundUp(kTokens * kTileRows, kLanes)];
    MultiplyTile<kTokens>(input, panel + first * input.columns, totals);
    ISOFUSE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      Accumulate(totals + token * kTileRows, out.columns - first, &out[token][first]);
    }
  }
}

template <typename Decoder>
void MultiplyByPanels(const Matrix& input, WeightRows rows, const Matrix& out, float* panel) {
  const int segment = SegmentLength(rows.depth);
  for (int column = 0; column < rows.depth; column += segment) {
    const int length = RoundUp(std::min(segment, rows.depth - column), Decoder::kWeights);
    DecodePanel<Decoder>(rows, column, length, panel);
    for (int token = 0; token < input.rows; token += kTileTokens) {
      const int count = std::min(kTileTokens, input.rows - token);
      MultiplyPanel<kTileTokens>(input.RowRange(token, count).ColumnRange(column, length), panel,
                                 out.RowRange(token, count));
    }
  }
}

void DotProducts(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                 float* panel) {
  for (int token = 0; token < out.rows; ++token) std::ranges::fill(out[token], 0.0f);
  const size_t row_bytes = weight.row_bytes();
  const auto* data = reinterpret_cast<const uint8_t*>(weight.data.data()) + first_row * row_bytes;
  WithDecoder(weight.format, [&]<typename Decoder>(const Decoder&) HWY_ATTR {
    for (int first = 0; first < out.columns; first += kPanelRows) {
      const int count = std::min(kPanelRows, out.columns - first);
      const WeightRows rows = {data + first * row_bytes, row_bytes, count, weight.columns};
      if (input.rows <= kStreamedTokens && rows.depth % Decoder::kWeights == 0) {
        for (int token = 0; token < input.rows; ++token) {
          Stream<Decoder>(input[token].data(), rows, &out[token][first]);
        }
      } else {
        MultiplyByPanels<Decoder>(input, rows, out.ColumnRange(first, count), panel);
      }
    }
  });
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(DotProducts);

void DotProducts(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                 float* panel) {
  HWY_DYNAMIC_DISPATCH(DotProducts)(input, weight, first_row, out, panel);
}

}  // namespace isofuse::cpu
#endif
