#pragma once

#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/math.cuh"

namespace isofuse::cuda {

__device__ inline uint16_t ToCached(float value) {
  return __half_as_ushort(__float2half_rn(ClampToHalf(value)));
}

__device__ inline void Store(const Cache& cache, int slot, int column, float value) {
  cache.data[cache.SlotOffset(slot) + cache.ColumnOffset(column)] = ToCached(value);
}

__device__ inline float Load(const Cache& cache, int slot, int column) {
  return __half2float(
      __ushort_as_half(cache.data[cache.SlotOffset(slot) + cache.ColumnOffset(column)]));
}

}  // namespace isofuse::cuda
