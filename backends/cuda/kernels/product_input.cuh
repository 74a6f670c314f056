// Step 1 of a product (product.h). A warp stages one segment of one token. In each unit, lane
// 4 j + t takes the eight columns that lane t of the product needs for its steps 2 j and 2 j + 1.
#pragma once

#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/product.h"

namespace isofuse::cuda {

// A segment stays in registers with its gains, if it is no longer than this.
inline constexpr int kMaxHeldUnits = 4;

struct Segment {
  __device__ Segment(const ProductSegments& all, int index)
      : first_unit(index * all.units_per_segment),
        units(min(all.units_per_segment, all.units - first_unit)) {}

  // `depth` itself, if the lane has none.
  __device__ int LaneColumn(int unit, int depth) const {
    const int columns = LaneColumnsIn(first_unit + unit, depth);
    const int own = Lane() / 4 * 8;
    return own < columns ? (first_unit + unit) * kProductUnit + Lane() % 4 * columns + own : depth;
  }

  int first_unit;
  int units;
};

struct Eight {
  // `padding` from `end` on. `row + column` is aligned to 16 bytes and `end` is a multiple of 8.
  __device__ static Eight LoadAligned(const float* row, int column, int end, float padding = 0) {
    if (column >= end)
      return {{padding, padding, padding, padding, padding, padding, padding, padding}};
    const float4 low = *reinterpret_cast<const float4*>(row + column);
    const float4 high = *reinterpret_cast<const float4*>(row + column + 4);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  __device__ static Eight Load(const float* row, int column, int end) {
    if (end % 8 == 0) return LoadAligned(row, column, end);
    Eight eight;
#pragma unroll
    for (int i = 0; i < 8; ++i) eight.values[i] = column + i < end ? row[column + i] : 0;
    return eight;
  }

  __device__ void operator*=(const Eight& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] *= other.values[i];
  }

  __device__ float Peak() const {
    const auto peak = [&](int i) { return fmaxf(fabsf(values[i]), fabsf(values[i + 1])); };
    return fmaxf(fmaxf(peak(0), peak(2)), fmaxf(peak(4), peak(6)));
  }

  __device__ uint4 Halves(float factor) const {
    const auto pair = [&](int i) { return ToHalves(values[i] * factor, values[i + 1] * factor); };
    return {pair(0), pair(2), pair(4), pair(6)};
  }

  float values[8];
};

__device__ inline int SourceRow(const ProductInput& input, int token) {
  return input.outputs ? input.outputs[token].row : token;
}

// The whole block brings a token's input into L1.
__device__ inline void PrefetchInput(const ProductInput& input, int token) {
  constexpr int kSector = 8;
  const int first = threadIdx.x * kSector;
  const float* x = input.x + token * input.depth;
#pragma unroll 1
  for (int column = first; column < input.depth; column += kThreads * kSector)
    PrefetchLine(x + column);
  const int pieces = SquaresPieces(input.depth);
  if (input.gain) PrefetchLine(input.squares + token * pieces + min(first, pieces - 1));
}

// Magnitudes order as their bits do, and integers have a one-instruction warp maximum.
__device__ inline ExactScale SegmentScale(float lane_peak) {
  return ExactScale::For<14>(
      __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(lane_peak))));
}

// Awaits the kernel's inputs, gives store(unit, halves) each unit of a segment of at most kUnits,
// and returns the segment's factor. The gains are fetched first, while there is nothing else to do.
template <int kUnits, typename Store>
__device__ float StageHeld(const ProductInput& input, int token, const Segment& segment,
                           Stamp stamp, Store store) {
  const bool normed = input.gain;
  const int end = min(input.depth, (segment.first_unit + segment.units) * kProductUnit);
  const int row = SourceRow(input, token);
  const float* x = Opaque(input.x + static_cast<size_t>(row) * input.depth);
  const LaneSquares squares(input.squares, row, normed ? input.depth : 0);
  int columns[kUnits];
  Eight gains[kUnits];
#pragma unroll
  for (int unit = 0; unit < kUnits; ++unit) {
    columns[unit] = segment.LaneColumn(unit, input.depth);
    gains[unit] = Eight::LoadAligned(input.gain, columns[unit], normed ? end : 0, 1);
  }
  AwaitInputs(stamp);

  Eight held[kUnits];
#pragma unroll
  for (int unit = 0; unit < kUnits; ++unit) held[unit] = Eight::LoadAligned(x, columns[unit], end);
  // Without a branch, the norm's shuffles overlap the scale's.
  const float norm = InverseRms(squares.Sum(), input.depth, input.epsilon);
  float peak = 0;
#pragma unroll
  for (int unit = 0; unit < kUnits; ++unit) {
    held[unit] *= gains[unit];
    peak = fmaxf(peak, held[unit].Peak());
  }
  const ExactScale scale = SegmentScale(peak);
#pragma unroll
  for (int unit = 0; unit < kUnits; ++unit) {
    if (unit < segment.units) store(unit, held[unit].Halves(scale.factor));
  }
  return scale.inverse * (normed ? norm : 1);
}

// The same for any segment, which it reads twice in stretches of kUnits. Only stretches of one
// unit allow a norm, or a depth that is no multiple of 8.
template <int kUnits, typename Store>
__device__ float StageInStretches(const ProductInput& input, int token, const Segment& segment,
                                  Stamp stamp, Store store) {
  const int end = min(input.depth, (segment.first_unit + segment.units) * kProductUnit);
  const int row = SourceRow(input, token);
  AwaitInputs(stamp);
  Eight held[kUnits];
  const auto load = [&](int first) {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const int column = segment.LaneColumn(first + i, input.depth);
      const auto from = [&](const float* floats) {
        return kUnits > 1 ? Eight::LoadAligned(floats, column, end)
                          : Eight::Load(floats, column, input.depth);
      };
      held[i] = from(input.x + static_cast<size_t>(row) * input.depth);
      if (kUnits == 1 && input.gain) held[i] *= from(input.gain);
    }
  };
  const int last = (segment.units - 1) / kUnits * kUnits;
  float peak = 0;
#pragma unroll 1
  for (int first = last; first >= 0; first -= kUnits) {
    load(first);
#pragma unroll
    for (const Eight& eight : held) peak = fmaxf(peak, eight.Peak());
  }
  const ExactScale scale = SegmentScale(peak);
#pragma unroll 1
  for (int first = 0; first <= last; first += kUnits) {
    if (first > 0) load(first);
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (first + i < segment.units) store(first + i, held[i].Halves(scale.factor));
    }
  }
  if (kUnits > 1 || !input.gain) return scale.inverse;
  const float squares = LaneSquares(input.squares, row, input.depth).Sum();
  return scale.inverse * InverseRms(squares, input.depth, input.epsilon);
}

// Whether StageSegment takes it. Any other input needs StageInStretches<1>.
constexpr bool IsRegular(const ProductInput& input) {
  return input.depth % 8 == 0 &&
         (!input.gain || SegmentsOf(input.depth).units_per_segment <= kMaxHeldUnits);
}

// With loops unrolled for the shortest length that holds the segment.
template <typename Store>
__device__ float StageSegment(const ProductInput& input, int token, const Segment& segment,
                              Stamp stamp, Store store) {
  if (segment.units <= 1) return StageHeld<1>(input, token, segment, stamp, store);
  if (segment.units <= 2) return StageHeld<2>(input, token, segment, stamp, store);
  if (segment.units <= kMaxHeldUnits)
    return StageHeld<kMaxHeldUnits>(input, token, segment, stamp, store);
  return StageInStretches<8>(input, token, segment, stamp, store);
}

}  // namespace isofuse::cuda
