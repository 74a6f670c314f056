// Reductions over a warp or a block, in one fixed order.
#pragma once

#include "backends/cuda/driver/ptx.cuh"

namespace isofuse::cuda {

// Combines the lanes that differ only in the bits from kLowest up to, but without, kEnd. All get
// the same result.
template <int kLowest = 1, int kEnd = kWarpSize, typename T, typename Combine>
__device__ T Butterfly(T value, Combine combine) {
#pragma unroll
  for (int bit = kLowest; bit < kEnd; bit *= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, bit));
  }
  return value;
}

struct Plus {
  __device__ auto operator()(auto a, auto b) const { return a + b; }
};

struct Max {
  __device__ auto operator()(auto a, auto b) const { return max(a, b); }
};

template <int kLowest = 1, int kEnd = kWarpSize, typename T>
__device__ T LaneSum(T value) {
  return Butterfly<kLowest, kEnd>(value, Plus{});
}

template <int kLowest = 1, int kEnd = kWarpSize>
__device__ float LaneMax(float value) {
  return Butterfly<kLowest, kEnd>(value, Max{});
}

// One butterfly over a block of kBlockWarps warps. All get the result.
template <typename T, int kBlockWarps, typename Combine>
__device__ T BlockReduce(T value, T (&scratch)[kBlockWarps], Combine combine) {
  value = Butterfly(value, combine);
  __syncthreads();
  if (Lane() == 0) scratch[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return Butterfly<1, kBlockWarps>(scratch[Lane() % kBlockWarps], combine);
}

}  // namespace isofuse::cuda
