// Attention of a warp's 16 queries to one piece of keys. Lane 4 g + t works for queries g, its
// "top", and g + 8, its "bottom". Scores are in base 2.
#pragma once

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"

namespace isofuse::cuda {

// Eight neighbouring columns of a query, as a lane multiplies them.
__device__ inline uint4 QueryHalves(const float* columns) {
  const float4 low = *reinterpret_cast<const float4*>(columns);
  const float4 high = *reinterpret_cast<const float4*>(columns + 4);
  const auto pair = [](float a, float b) { return ToHalves(ClampToHalf(a), ClampToHalf(b)); };
  return {pair(low.x, low.y), pair(low.z, low.w), pair(high.x, high.y), pair(high.z, high.w)};
}

// Adding zero gives every zero one sign, however many empty pieces were merged.
__device__ inline float Normalised(float value, float sum) {
  return fmaf(value, __frcp_rn(sum), 0);
}

template <int kHeadSize>
class PieceWeights {
 public:
  static constexpr int kDepthChunks = kHeadSize / 32;
  static constexpr int kColumnTiles = kHeadSize / 8;
  static constexpr int kLaneLoads = kHeadSize * kPageTokens / 8 / kWarpSize;  // Of keys or values.

  // query(side, chunk) and key(i) give the lane's 16 bytes. Each side sees its first `seen` keys.
  template <typename Query, typename Key>
  __device__ PieceWeights(Query query, Key key, float scale, int2 seen) {
    float scores[4][4] = {};
#pragma unroll
    for (int chunk = 0; chunk < kDepthChunks; ++chunk) {
      const uint4 top = query(0, chunk);
      const uint4 bottom = query(1, chunk);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const uint4 b = key(n * kDepthChunks + chunk);
        Mma({top.x, bottom.x, top.y, bottom.y}, b.x, b.y, scores[n]);
        Mma({top.z, bottom.z, top.w, bottom.w}, b.z, b.w, scores[n]);
      }
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int unseen = (side == 0 ? seen.x : seen.y) - Lane() % 4 * 2;
      float own[8];
      float peak = -kInfinity;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float score = scores[i / 2][2 * side + i % 2] * (scale * kLog2e);
        own[i] = i / 2 * 8 + i % 2 < unseen ? score : -kInfinity;
        peak = fmaxf(peak, own[i]);
      }
      max[side] = LaneMax<1, 4>(peak);
      const float base = max[side] == -kInfinity ? 0 : max[side];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        weights_[n / 2].pairs[n % 2 * 2 + side] =
            ToHalves(Exp2(own[2 * n] - base), Exp2(own[2 * n + 1] - base));
      }
    }
    // A column of ones sums the weights just as they were rounded, and needs no shuffle.
    constexpr uint32_t kOnes = 0x3c003c00;
    const float4 sums = Times({kOnes, kOnes, kOnes, kOnes});
    sum[0] = sums.x, sum[1] = sums.z;
  }

  // Columns 2 t and 2 t + 1 of a tile of values, weighted for the top and then for the bottom.
  __device__ float4 Times(uint4 values) const {
    float sums[4] = {};
    Mma(weights_[0], values.x, values.y, sums);
    Mma(weights_[1], values.z, values.w, sums);
    return {sums[0], sums[1], sums[2], sums[3]};
  }

  float max[2];
  float sum[2];

 private:
  Fragment weights_[2];
};

// Clears the values past a piece's first `written` positions: zero times a stale NaN is not zero.
class ValueMask {
 public:
  __device__ explicit ValueMask(int written) {
    const auto word = [&](int n) {
      const int left = written - n * 8 - Lane() % 4 * 2;
      return left >= 2 ? ~0u : left == 1 ? 0xffffu : 0;
    };
    mask_ = {word(0), word(1), word(2), word(3)};
  }

  __device__ uint4 operator()(uint4 v) const {
    return {v.x & mask_.x, v.y & mask_.y, v.z & mask_.z, v.w & mask_.w};
  }

 private:
  uint4 mask_;
};

}  // namespace isofuse::cuda
