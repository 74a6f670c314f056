// A warp's norm and rotation of one head, alike in every kernel that does them.
#pragma once

#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/norms.h"

namespace isofuse::cuda {

// A lane's kPairs pairs of columns. Making one needs nothing from the kernel before.
template <int kPairs>
class LaneOfHead {
 public:
  __device__ LaneOfHead(const HeadNormParams::Part& part, int size, int position) : size_(size) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int2 columns = Columns(part, i);
      gains_[i] = {part.gain[columns.x], part.gain[columns.y]};
      turns_[i] = part.rotation.turns ? part.rotation.Turn(position, Pair(i)) : float2{1, 0};
    }
  }

  // `head` counts through all tokens.
  __device__ void Load(const HeadNormParams::Part& part, size_t head) {
    const float* x = part.x + head * size_;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs_[i] = {x[Columns(part, i).x], x[Columns(part, i).y]};
  }

  // Calls store(column, value).
  template <typename Store>
  __device__ void Finish(const HeadNormParams::Part& part, Store store) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const auto [x, y] = pairs_[i];
      if (Exists(i)) squares = fmaf(y, y, fmaf(x, x, squares));
    }
    const float factor = InverseRms(squares, size_, part.epsilon);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (!Exists(i)) break;
      const float2 turned = Rotate(
          {pairs_[i].x * gains_[i].x * factor, pairs_[i].y * gains_[i].y * factor}, turns_[i]);
      store(Columns(part, i).x, turned.x);
      store(Columns(part, i).y, turned.y);
    }
  }

 private:
  __device__ bool Exists(int i) const { return i * kWarpSize + Lane() < size_ / 2; }
  __device__ int Pair(int i) const { return Exists(i) ? i * kWarpSize + Lane() : 0; }
  __device__ int2 Columns(const HeadNormParams::Part& part, int i) const {
    const int first = FirstOfPair(Pair(i), part.rotation.pair_stride);
    return {first, first + part.rotation.pair_stride};
  }

  int size_;
  float2 gains_[kPairs];
  float2 turns_[kPairs];
  float2 pairs_[kPairs] = {};
};

}  // namespace isofuse::cuda
