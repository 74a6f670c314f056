#pragma once

#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/math.cuh"

namespace isofuse::cuda {

__device__ inline uint16_t ToCached(float value) {
  return __half_as_ushort(__float2half_rn(ClampToHalf(value)));
}

__device__ inline float FromCached(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }

__device__ inline CodeBlock& BlockOf(const Cache& cache, size_t page, int column) {
  const int page_blocks = cache.heads * cache.head_size / CodeBlock::kColumns;
  return reinterpret_cast<CodeBlock*>(
      cache.data)[page * page_blocks + column / CodeBlock::kColumns];
}

__device__ inline void StoreHalf(const Cache& cache, int row, int slot, int column, float value) {
  CheckRange(value, kMaxHalf, cache.faults, row);
  cache.data[cache.SlotOffset(slot) + cache.ColumnOffset(column)] = ToCached(value);
}

// The lanes of a warp have the columns of one block.
__device__ inline void StoreCode(const Cache& cache, int row, int slot, int column, float value) {
  constexpr float kMaxCode = 127;
  CheckRange(value, kMaxCode * kMaxHalf, cache.faults, row);
  const uint16_t rounded = ToCached(LaneMax(fabsf(value)) / kMaxCode);
  const float scale = FromCached(rounded);
  const float code = scale > 0 ? fminf(fmaxf(rintf(value / scale), -kMaxCode), kMaxCode) : 0;
  CodeBlock& block = BlockOf(cache, slot / kPageTokens, column);
  block.codes[cache.CodeOffset(slot % kPageTokens, column)] = code + CodeBlock::kCodeBias;
  if (Lane() == 0) block.scales[Cache::PlaceInColumn(slot % kPageTokens)] = rounded;
}

__device__ inline float Load(const Cache& cache, int slot, int head, int in_head) {
  if (!cache.quantised)
    return FromCached(cache.data[cache.SlotOffset(slot) + cache.ColumnOffset(head, in_head)]);
  const int column = head * cache.head_size + in_head;
  const CodeBlock& block = BlockOf(cache, slot / kPageTokens, column);
  return (block.codes[cache.CodeOffset(slot % kPageTokens, column)] - CodeBlock::kCodeBias) *
         FromCached(block.scales[Cache::PlaceInColumn(slot % kPageTokens)]);
}

}  // namespace isofuse::cuda
