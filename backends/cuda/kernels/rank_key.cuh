// One integer that ranks a value with its index: the larger value first, and then the lower index.
#pragma once

#include <cfloat>

#include "backends/cuda/kernels/math.cuh"

namespace isofuse::cuda {

using Key = unsigned long long;

// NaN counts as -infinity, +infinity as the largest float, and both zeros as one.
__device__ inline float Sanitised(float value) {
  return fminf(fmaxf(value, -kInfinity), FLT_MAX) + 0.0f;
}

// These integers are in the order of their values.
__device__ inline uint32_t OrdinalOf(float value) {
  const uint32_t bits = __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ inline float AtOrdinal(uint32_t ordinal) {
  return __uint_as_float(ordinal >> 31 ? ordinal ^ 1u << 31 : ~ordinal);
}

__device__ inline Key KeyOf(float value, int index) {
  return Key{OrdinalOf(value)} << 32 | ~static_cast<uint32_t>(index);
}

__device__ inline int IndexOf(Key key) { return ~static_cast<uint32_t>(key); }
__device__ inline float ValueOf(Key key) { return AtOrdinal(key >> 32); }

// Of the whole warp.
__device__ inline Key LargestKey(Key own) {
  const uint32_t high = __reduce_max_sync(kAllLanes, static_cast<uint32_t>(own >> 32));
  return Key{high} << 32 |
         __reduce_max_sync(kAllLanes, own >> 32 == high ? static_cast<uint32_t>(own) : 0);
}

}  // namespace isofuse::cuda
