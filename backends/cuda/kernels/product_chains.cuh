// Step 2 of a product of a few tokens (product.h), by one warp.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/product.h"
#include "backends/cuda/kernels/weight_ring.cuh"

namespace isofuse::cuda {

// How a product shares the device with the kernels before and after it.
struct Courtesy {
  // The slabs that a warp has under way while the kernel before still runs (see FillSlowly).
  int pace = 1;
  // Whether the next kernel starts only once this one has its inputs.
  bool late = false;
  // How long a block without work then stays, so that the next kernel does not get both places of
  // its multiprocessor.
  int idle_nanoseconds = 0;

  // Takes a pace in slabs of four-bit weights. With one place, there is no neighbour to consider.
  Courtesy For(const PackedMatrix& matrix, const Hardware& hardware) const {
    if (!hardware.has_two_places()) return {.pace = WeightRing::kMaxSlots, .late = late};
    return {matrix.slab.bytes < kTileRows * kProductUnit / 2 ? 2 * pace : pace, late,
            idle_nanoseconds};
  }

  __device__ void Idle(Stamp stamp) const {
    AwaitInputs(stamp);
    // One sleep may last anything up to twice its length.
    for (const uint64_t end = Nanoseconds() + idle_nanoseconds; Nanoseconds() < end;)
      __nanosleep(100);
  }
};

// A lane's B fragments, for one pair of steps after another. Those of several tokens come from L2,
// so they are fetched well ahead. Fewer than eight tokens repeat, to fill the instruction.
template <int kTokens>
class InputStream {
 public:
  static constexpr int kColumns = CeilDiv(kTokens, 8);
  using Fragments = uint4[kColumns];

  __device__ InputStream(const uint4* halves, const ProductSegments& segments, int segment)
      : halves_(halves + Lane() % kStride),
        segment_stride_(segments.units_per_segment * kUnitStride) {
    at_ = segment * segment_stride_;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) Load(at_ + i * kStride, ahead_[i]);
  }

  // Before each slab of kPairs. `next_segment` follows it, if it is its segment's last.
  template <int kPairs>
  __device__ void Begin(bool last, int next_segment) {
    slab_ = at_;
    at_ = last ? next_segment * segment_stride_ : at_ + kPairs * kStride;
  }

  template <int kPairs>
  __device__ __forceinline__ void Take(int pair, Fragments& b) {
    if constexpr (kAhead == 0) {
      Load(slab_ + pair * kStride, b);
    } else {
#pragma unroll
      for (int n = 0; n < kColumns; ++n) b[n] = ahead_[pair % kAhead][n];
      const int wanted = pair + kAhead;
      Load(wanted < kPairs ? slab_ + wanted * kStride : at_ + (wanted - kPairs) * kStride,
           ahead_[pair % kAhead]);
    }
  }

 private:
  static constexpr int kAhead = kTokens == 1 ? 0 : kTokens == 4 ? 4 : 2;
  static constexpr int kStride = kTokens * 4;
  static constexpr int kUnitStride = kUnitSteps / 2 * kStride;

  __device__ void Load(int at, Fragments& b) const {
#pragma unroll
    for (int n = 0; n < kColumns; ++n) b[n] = halves_[at + n * kWarpSize];
  }

  const uint4* halves_;
  int segment_stride_;
  int slab_;
  int at_;
  Fragments ahead_[std::max(kAhead, 1)];
};

// Two tiles at a time halve the traffic in staged inputs. A lone token is faster without them.
constexpr int BatchOf(int tokens) { return tokens == 1 ? 1 : 2; }

// kTokens is 1, 4, 8 or 16.
template <int kTokens>
struct Chains {
  static constexpr int kBatch = BatchOf(kTokens);
  using Inputs = InputStream<kTokens>;
  static constexpr int kColumns = Inputs::kColumns;

  template <typename Packed>
  __device__ void Multiply(WeightRing& ring, int tiles, int units, Inputs& inputs,
                           int next_segment) {
    constexpr int kPairs = Packed::kSteps / 2;
#pragma unroll 1
    for (int slabs = units * (kUnitSteps / Packed::kSteps); slabs > 0; --slabs) {
      typename Packed::Decoder weights[kBatch];
      const auto taken = ring.Read<Packed>(weights, tiles);
      inputs.template Begin<kPairs>(slabs == 1, next_segment);
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        typename Inputs::Fragments b;
        inputs.template Take<kPairs>(pair, b);
        TwoSteps(weights, 2 * pair, b);
        if (pair == 0) ring.Refill(taken, /*amid_work=*/true);
      }
    }
  }

  template <typename Decoder>
  __device__ __forceinline__ void TwoSteps(const Decoder (&weights)[kBatch], int step,
                                           const typename Inputs::Fragments& b) {
#pragma unroll
    for (int second = 0; second < 2; ++second) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Fragment a = weights[i](step + second);
#pragma unroll
        for (int n = 0; n < kColumns; ++n)
          Mma(a, second ? b[n].z : b[n].x, second ? b[n].w : b[n].y, sums[i][n]);
      }
    }
  }

  // Calls store(tile of the batch, token, {top, bottom}) for the lane's share.
  template <typename Store>
  __device__ void ForEachPair(int tiles, Store store) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int n = 0; n < kColumns; ++n) {
        const int token = n * 8 + Lane() % 4 * 2;
        const float(&sum)[4] = sums[i][n];
        if (i >= tiles || token >= kTokens) continue;
        store(i, token, float2{sum[0], sum[2]});
        if (kTokens > 1) store(i, token + 1, float2{sum[1], sum[3]});
      }
    }
  }

  float sums[kBatch][kColumns][4] = {};
};

}  // namespace isofuse::cuda
