// Arithmetic that several kernels must do alike. Kernels are compiled without contraction, so an
// fmaf is a fused multiply-add and nothing else is.
#pragma once

#include <limits>

#include "backends/cuda/driver/butterfly.cuh"
#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/weights/exact_scale.cuh"
#include "backends/cuda/weights/packed_matrix.h"
#include "graph/plan/reductions.h"

namespace isofuse::cuda {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kMaxFloat = std::numeric_limits<float>::max();

// Neighbouring floats that one instruction loads or stores.
template <int kCount>
struct alignas(sizeof(float) * kCount) Floats {
  __device__ static const Floats* In(const float* row) {
    return reinterpret_cast<const Floats*>(row);
  }
  __device__ static Floats* In(float* row) { return reinterpret_cast<Floats*>(row); }

  float at[kCount];
};

// NaN if x is not finite, and otherwise zero.
__device__ inline float Taint(float x) { return x * 0; }

__device__ inline float Activate(float x, const Activation& f) {
  const float bounded = fminf(fmaxf(x, f.low), f.high);
  const float square = fminf(bounded * bounded, 1e30f);
  float steepness = f.terms[Activation::kTerms - 1];
#pragma unroll
  for (int i = Activation::kTerms - 2; i >= 0; --i) steepness = fmaf(steepness, square, f.terms[i]);
  const float above = fmaf(bounded, f.slope, fmaf(x, 0, f.offset));  // With x's taint.
  return __fdividef(above, 1 + Exp2(-bounded * steepness));
}

__device__ inline float SoftmaxWeight(float x, float peak) {
  return x == -kInfinity ? 0 : Exp2((x - peak) * kLog2e);
}

// Flags the row unless |x| is within `limit` (see StepResult::faulty_rows).
__device__ inline void CheckRange(float x, float limit, uint32_t* faults, int row) {
  if (!(fabsf(x) <= limit)) faults[row] = 1;
}

// `turn` is (cos, sin).
__device__ inline float2 Rotate(float2 pair, float2 turn) {
  return {fmaf(pair.x, turn.x, -(pair.y * turn.y)), fmaf(pair.y, turn.x, pair.x * turn.y)};
}

// A whole warp adds its lanes' sums of squares and turns them into the norm's factor.
__device__ inline float InverseRms(float lane_squares, int width, float epsilon) {
  return rsqrtf(__fdividef(LaneSum(lane_squares), static_cast<float>(width)) + epsilon);
}

// A lane's share of a row's partial sums of squares: every 32nd, left to right.
class LaneSquares {
 public:
  // Reads nothing yet.
  __device__ LaneSquares(const float* squares, int row, int width)
      : pieces_(SquaresPieces(width)),
        own_(Opaque(squares + static_cast<size_t>(row) * pieces_ + Lane())) {}

  __device__ float Sum() const {
    constexpr int kInFlight = 8;
    float sum = 0;
    int first = 0;
#pragma unroll 1
    do {
      float loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        loaded[i] = i * kWarpSize < pieces_ - first - Lane() ? own_[first + i * kWarpSize] : 0;
#pragma unroll
      for (const float partial : loaded) sum += partial;
      first += kInFlight * kWarpSize;
    } while (first < pieces_);
    return sum;
  }

 private:
  int pieces_;
  const float* own_;
};

// One step of an online softmax in base 2: how to add a sum taken relative to the maximum `other`
// to one taken relative to `own`. An empty sum has maximum -infinity and changes nothing.
struct Rescale {
  __device__ Rescale(float own, float other) : max(fmaxf(own, other)) {
    const float base = max == -kInfinity ? 0 : max;
    keep = Exp2(own - base);
    add = Exp2(other - base);
  }

  __device__ float operator()(float own, float other) const { return fmaf(other, add, own * keep); }

  float max;
  float keep;
  float add;
};

}  // namespace isofuse::cuda
