// A warp's norm and rotation of one head, alike in every kernel that does them.
#pragma once

#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/norms.h"

namespace isofuse::cuda {

// A lane's columns come in kFours fours. Each is two couples of neighbours, and two pairs that
// turn: the couples themselves, or one from each half of the head. Making one needs nothing from
// the kernel before.
template <int kFours>
class LaneOfHead {
 public:
  __device__ LaneOfHead(const HeadNormParams::Part& part, unsigned size, int position)
      : size_(size), lane_(Opaque(Lane())) {
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      gains_[i] = LoadFour(part, part.gain, i);
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        turns_[i][n] = part.rotation.turns ? part.rotation.TurnInHead(position, FirstPair(i) + n)
                                           : float2{1, 0};
      }
    }
  }

  __device__ void Load(const HeadNormParams::Part& part, const float* head) {
#pragma unroll
    for (int i = 0; i < kFours; ++i) fours_[i] = LoadFour(part, head, i);
  }

  // For the whole warp.
  __device__ float Factor(const HeadNormParams::Part& part) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      const auto [x, y, z, w] = fours_[i];
      if (Exists(i)) squares = fmaf(w, w, fmaf(z, z, fmaf(y, y, fmaf(x, x, squares))));
    }
    return InverseRms(squares, size_, part.epsilon);
  }

  // Calls store(first column, couple).
  template <typename Store>
  __device__ void Finish(const HeadNormParams::Part& part, float factor, Store store) const {
    const bool adjacent = part.rotation.pair_stride == 1;
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      if (!Exists(i)) break;
      const float4 x = {fours_[i].x * gains_[i].x * factor, fours_[i].y * gains_[i].y * factor,
                        fours_[i].z * gains_[i].z * factor, fours_[i].w * gains_[i].w * factor};
      const float2 first = Rotate({x.x, adjacent ? x.y : x.z}, turns_[i][0]);
      const float2 second = Rotate({adjacent ? x.z : x.y, x.w}, turns_[i][1]);
      store(Couples(part, i).x, float2{first.x, adjacent ? first.y : second.x});
      store(Couples(part, i).y, float2{adjacent ? second.x : first.y, second.y});
    }
  }

 private:
  __device__ bool Exists(int i) const { return i * kWarpSize + lane_ % kWarpSize < size_ / 4; }
  __device__ unsigned FirstPair(int i) const { return Exists(i) ? 2 * (i * kWarpSize + lane_) : 0; }

  __device__ uint2 Couples(const HeadNormParams::Part& part, int i) const {
    const unsigned pair = FirstPair(i);
    return part.rotation.pair_stride == 1 ? uint2{2 * pair, 2 * pair + 2}
                                          : uint2{pair, pair + size_ / 2};
  }

  __device__ float4 LoadFour(const HeadNormParams::Part& part, const float* head, int i) const {
    const float2 first = *reinterpret_cast<const float2*>(head + Couples(part, i).x);
    const float2 second = *reinterpret_cast<const float2*>(head + Couples(part, i).y);
    return {first.x, first.y, second.x, second.y};
  }

  unsigned size_;
  unsigned lane_;
  float4 gains_[kFours];
  float2 turns_[kFours][2];
  float4 fours_[kFours] = {};
};

}  // namespace isofuse::cuda
