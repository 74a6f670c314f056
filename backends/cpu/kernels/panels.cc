// Products of many tokens. Arithmetic limits them, so a panel of weights is decoded once into the
// cache. There it is transposed: a vector holds one column of several rows, and is multiplied by
// one number of each token. A sum's sixteen lanes take their turns, and are folded without
// shuffles. This reads far less of the cache than vectors along the rows would.
#include "backends/cpu/kernels/panels.h"

#include <algorithm>

#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/weights/weight_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/panels.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/weights/decoders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// A tile's sums, a column of weights and one number of a token fit the registers.
constexpr int kTileVectors = 2;
constexpr int kTileRows = kTileVectors * kLanes;
constexpr int kTileTokens = HWY_TARGET == HWY_AVX2 ? 6 : kLanes == 16 ? 12 : 8;

// One segment of some rows, in the order in which they are multiplied: by tile, lane and column.
struct Panel {
  float* At(int row, int lane, int step) const {
    // The spare step keeps the lanes out of each other's cache sets.
    const int tile = row / kTileRows;
    return data + ((tile * kSumLanes + lane) * (steps + 1) + step) * kTileRows + row % kTileRows;
  }

  float* data;
  int steps;  // Columns in each lane.
  bool is_first;
};

// Turns a square of kLanes by kLanes numbers about its diagonal.
HWY_INLINE void Transpose(const float* from, size_t from_stride, float* to, size_t to_stride) {
  Vec square[kLanes];
  ISOFUSE_UNROLL
  for (int i = 0; i < kLanes; ++i) square[i] = Read(from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  ISOFUSE_UNROLL
  for (int dealt = 1; dealt < kLanes; dealt *= 2) {
    Vec next[kLanes];
    ISOFUSE_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
#endif
  ISOFUSE_UNROLL
  for (int i = 0; i < kLanes; ++i) Write(square[i], to + i * to_stride);
}

// Columns are decoded this many at a time, so that they are still in the first-level cache when
// they are transposed.
constexpr int kStripColumns = 256;
constexpr int kStripStride = kStripColumns + kSumLanes;

// Decodes `length` columns from `column` of the kLanes rows from `first_row`, and fetches the bytes
// that lie `ahead` of them.
template <typename Decoder>
HWY_NOINLINE HWY_FLATTEN void DecodeStrip(WeightRows rows, int first_row, int column, int length,
                                          size_t ahead, float* strip) {
  const HalfTable& halves = Halves();
  for (int row = 0; row < kLanes; ++row) {
    size_t offset = column / Decoder::kWeights * Decoder::kBytes;
    float* to = strip + row * kStripStride;
    for (int done = 0; done < length; done += Decoder::kWeights) {
      const uint8_t* block = rows[first_row + row] + offset;
      Prefetch<Decoder::kBytes, kSecondLevel>(block + ahead);
      uint8_t padded[Decoder::kBytes];
      if (HWY_UNLIKELY(offset + Decoder::kBytes > rows.bytes)) {
        std::fill(std::copy_n(block, rows.bytes - offset, padded), std::end(padded), 0);
        block = padded;
      }
      Decoder decoder;
      decoder.Open(block, halves);
      ISOFUSE_UNROLL
      for (int run = 0; run < Decoder::kWeights; run += Decoder::kRun) {
        decoder.Decode(block, halves, run,
                       [&](int i, Vec weights) HWY_ATTR { Write(weights, to + i); });
      }
      offset += Decoder::kBytes;
      to += Decoder::kWeights;
    }
  }
}

// The same with the scalar decoder, for as many rows as there are before `end_row`.
HWY_NOINLINE void DecodeStripPlainly(const Weight& weight, int first_row, int end_row, int column,
                                     int length, float* strip) {
  std::fill_n(strip, kLanes * kStripStride, 0.0f);
  for (int row = 0; row < std::min(kLanes, end_row - first_row); ++row) {
    weight.DecodeRow(first_row + row, std::span(strip + row * kStripStride, length), column);
  }
}

HWY_FLATTEN void FillPanel(const Weight& weight, int first_row, int count, int first_column,
                           size_t ahead, Panel panel) {
  const WeightRows rows = WeightRows::Of(weight, first_row, count);
  alignas(kCacheLine) float strip[kLanes * kStripStride];
  const size_t lane_stride = panel.At(0, 1, 0) - panel.data;
  for (int row = 0; row < RoundUp(rows.count, kTileRows); row += kLanes) {
    for (int column = 0; column < panel.steps * kSumLanes; column += kStripColumns) {
      const int length = std::min(kStripColumns, panel.steps * kSumLanes - column);
      if (HasVectorDecoder(weight)) {
        WithDecoder(weight.format, [&]<typename Decoder>(const Decoder&) HWY_ATTR {
          DecodeStrip<Decoder>(rows, row, first_column + column, length, ahead, strip);
        });
      } else {
        DecodeStripPlainly(weight, first_row + row, first_row + count, first_column + column,
                           length, strip);
      }
      for (int i = 0; i < length; i += kLanes) {
        Transpose(strip + i, kStripStride, panel.At(row, i % kSumLanes, (column + i) / kSumLanes),
                  lane_stride);
      }
    }
  }
}

// A panel outgrows the first-level cache, so each tile of tokens fetches it from the second.
constexpr int kFloatsAhead = 256;

// The bytes of the next panel. With many tokens, fetching a few between lanes takes no time.
struct NextPanel {
  static constexpr int kLeastTokens = 64;

  HWY_INLINE void FetchShare() {
    for (int i = 0; i < share && next < end; ++i, next += kCacheLine)
      Prefetch<kCacheLine, kSecondLevel>(next);
  }

  const uint8_t* next = nullptr;
  const uint8_t* end = nullptr;
  int share = 0;  // In cache lines.
};

// One lane of the sums of a tile.
using LaneOfTile = float[kTileTokens][kTileRows];

template <int kTokens>
HWY_INLINE void MultiplyLane(const float* x, size_t stride, const float* weights, int steps,
                             LaneOfTile& lane) {
  Vec sums[kTokens * kTileVectors];
  ISOFUSE_UNROLL
  for (int i = 0; i < kTokens * kTileVectors; ++i) sums[i] = hn::Zero(kFloats);
  const float* const end = x + steps;
  do {
    Vec column[kTileVectors];
    ISOFUSE_UNROLL
    for (int i = 0; i < kTileVectors; ++i) column[i] = Read(weights + i * kLanes);
    Prefetch<kTileRows * sizeof(float), kFirstLevel>(weights + kFloatsAhead);
    ISOFUSE_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) {
      sums[i] = hn::MulAdd(column[i % kTileVectors], Splat(x[i / kTileVectors * stride]), sums[i]);
    }
    weights += kTileRows;
  } while (++x != end);
  ISOFUSE_UNROLL
  for (int i = 0; i < kTokens * kTileVectors; ++i) {
    Write(sums[i], lane[i / kTileVectors] + i % kTileVectors * kLanes);
  }
}

// The fold of lanes-inl.h, over the kCount pairs of lanes from kFirst.
template <int kCount = kSumLanes / 2, int kFirst = 0>
HWY_INLINE Vec FoldLanes(const LaneOfTile* lanes, int token, int row) {
  if constexpr (kCount == 1) {
    return hn::Add(Read(lanes[kFirst][token] + row),
                   Read(lanes[kFirst + kSumLanes / 2][token] + row));
  } else {
    return hn::Add(FoldLanes<kCount / 2, kFirst>(lanes, token, row),
                   FoldLanes<kCount / 2, kFirst + kCount / 2>(lanes, token, row));
  }
}

// Adds input * the tile from `first_row` to `out`, or to zeros if the panel is of the first
// segment, for up to kTokens tokens.
template <int kTokens>
HWY_NOINLINE HWY_FLATTEN void MultiplyTile(Matrix input, Panel panel, int first_row, Matrix out,
                                           NextPanel& next) {
  if constexpr (kTokens > 1) {
    if (input.rows < kTokens) return MultiplyTile<kTokens - 1>(input, panel, first_row, out, next);
  }
  alignas(kCacheLine) LaneOfTile lanes[kSumLanes];
  for (int lane = 0; lane < kSumLanes; ++lane) {
    next.FetchShare();
    MultiplyLane<kTokens>(input.data + lane * panel.steps, input.stride,
                          panel.At(first_row, lane, 0), panel.steps, lanes[lane]);
  }
  for (int token = 0; token < kTokens; ++token) {
    for (int row = 0; row < kTileRows && first_row + row < out.columns; row += kLanes) {
      const Vec totals = FoldLanes(lanes, token, row);
      float* to = &out[token][first_row + row];
      if (const int left = out.columns - first_row - row; HWY_UNLIKELY(left < kLanes)) {
        float few[kLanes];
        Write(totals, few);
        for (int i = 0; i < left; ++i) to[i] = (panel.is_first ? 0 : to[i]) + few[i];
      } else {
        Write(hn::Add(panel.is_first ? Splat(0) : Read(to), totals), to);
      }
    }
  }
}

// Calls visit(first column, columns in each lane) for each segment.
template <typename Visit>
HWY_INLINE void ForEachSegment(int depth, Visit visit) {
  const int segment = SegmentLength(depth);
  for (int column = 0; column < depth; column += segment) {
    visit(column, RoundUp(std::min(segment, depth - column), kShortestBlock) / kSumLanes);
  }
}

void SortByLane(std::span<float> row, float* scratch) {
  const int depth = static_cast<int>(row.size());
  std::fill(row.data() + depth, row.data() + RoundUp(depth, kShortestBlock), 0.0f);
  ForEachSegment(depth, [&](int column, int steps) HWY_ATTR {
    float* to = row.data() + column;
    std::copy_n(to, steps * kSumLanes, scratch);
    int step = 0;
    for (; step + kLanes <= steps; step += kLanes) {
      for (int lane = 0; lane < kSumLanes; lane += kLanes) {
        Transpose(scratch + step * kSumLanes + lane, kSumLanes, to + lane * steps + step, steps);
      }
    }
    for (int i = step * kSumLanes; i < steps * kSumLanes; ++i) {
      to[i % kSumLanes * steps + i / kSumLanes] = scratch[i];
    }
  });
}

void MultiplyByPanels(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                      float* scratch) {
  const WeightRows rows = WeightRows::Of(weight, first_row, out.columns);
  const size_t bytes = kPanelRows * rows.bytes;
  NextPanel next;
  if (input.rows >= NextPanel::kLeastTokens && first_row + 2 * kPanelRows <= weight.rows) {
    const size_t lanes = CeilDiv(input.rows, kTileTokens) * (kPanelRows / kTileRows) * kSumLanes;
    next = {rows.data + bytes, rows.data + 2 * bytes,
            static_cast<int>(CeilDiv(bytes, lanes * kCacheLine))};
  }
  ForEachSegment(weight.columns, [&](int column, int steps) HWY_ATTR {
    const Panel panel = {scratch, steps, column == 0};
    FillPanel(weight, first_row, out.columns, column, next.share > 0 ? 0 : bytes, panel);
    for (int token = 0; token < input.rows; token += kTileTokens) {
      const int count = std::min(kTileTokens, input.rows - token);
      const Matrix tokens = input.RowRange(token, count).ColumnRange(column, steps * kSumLanes);
      for (int row = 0; row < out.columns; row += kTileRows) {
        MultiplyTile<kTileTokens>(tokens, panel, row, out.RowRange(token, count), next);
      }
    }
  });
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(SortByLane);
HWY_EXPORT(MultiplyByPanels);

void SortByLane(std::span<float> row, float* scratch) {
  HWY_DYNAMIC_DISPATCH(SortByLane)(row, scratch);
}

void MultiplyByPanels(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                      float* panel) {
  HWY_DYNAMIC_DISPATCH(MultiplyByPanels)(input, weight, first_row, out, panel);
}

}  // namespace isofuse::cpu
#endif
