// The blocks of each file format, and which packed format holds them.
//
// Code(i) and Scale(i) are those of weight i. Peak is at least the largest number that the block
// puts into an f16, before its row's power of two.
#pragma once

#include <cuda_bf16.h>

#include "backends/cuda/weights/packed_formats.cuh"

namespace isofuse::cuda {

inline constexpr float kCodeUnit = 0x1p24f;  // Codes are read as multiples of its inverse.

__device__ inline int Nibble(const uint8_t* run, int bytes, int i) {
  return run[i % bytes] >> i / bytes * 4 & 15;
}
__device__ inline int BitPair(const uint8_t* runs, int i) {
  return runs[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3;
}
__device__ inline int SingleBit(const uint8_t* run, int i) { return run[i % 32] >> i / 32 & 1; }
__device__ inline float Magnitude(half value) { return fabsf(__half2float(value)); }

template <typename T>
struct Element {
  using Packed = Dense;
  static constexpr int kWeights = 1;
  __device__ float Peak() const { return fabsf(static_cast<float>(value)); }
  T value;
};

// ---- Blocks of 32 ----

struct HalfScaled {
  static constexpr int kWeights = 32;
  __device__ float Scale(int) const { return scale; }
  __device__ float Peak() const { return Magnitude(scale) * kCodeUnit; }
  half scale;
};

struct HalfScaledAndOffset : HalfScaled {
  __device__ float Peak() const { return fmaxf(HalfScaled::Peak(), Magnitude(offset)); }
  half offset;
};

template <typename Header, typename PackedFormat>
struct FourBitBlock : Header {
  using Packed = PackedFormat;
  __device__ int Code(int i) const { return Nibble(nibbles, 16, i); }
  uint8_t nibbles[16];
};

template <typename Header, typename PackedFormat>
struct FiveBitBlock : Header {
  using Packed = PackedFormat;
  __device__ int Code(int i) const {
    return Nibble(nibbles, 16, i) | (fifths[i / 8] >> i % 8 & 1) << 4;
  }
  uint8_t fifths[4];
  uint8_t nibbles[16];
};

using BlockQ4_0 = FourBitBlock<HalfScaled, PackedQ4_0>;
using BlockQ4_1 = FourBitBlock<HalfScaledAndOffset, PackedQ4_1>;
using BlockQ5_0 = FiveBitBlock<HalfScaled, PackedQ5_0>;
using BlockQ5_1 = FiveBitBlock<HalfScaledAndOffset, PackedQ5_1>;

struct BlockQ8_0 : HalfScaled {
  using Packed = PackedQ8_0;
  __device__ int Code(int i) const { return values[i] + 128; }
  int8_t values[32];
};

using BlockIQ4_NL = FourBitBlock<HalfScaled, PackedIQ4>;

struct PowerScaled {
  static constexpr int kWeights = 32;
  __device__ float Scale(int) const { return __uint_as_float(Fp4ScaleBits(exponent)); }
  __device__ float Peak() const { return Scale(0) * kCodeUnit; }
  uint8_t exponent;
};

using BlockMXFP4 = FourBitBlock<PowerScaled, PackedMXFP4>;

// ---- Blocks of 256. In Field, `which` is 0 for a group's scale and 1 for its minimum. ----

struct BlockQ2_K {
  using Packed = PackedQ2_K;
  static constexpr int kWeights = 256;
  __device__ float Scale(int) const { return scale; }
  __device__ float Peak() const {
    return fmaxf(Magnitude(scale) * 16, Magnitude(minimum)) * kCodeUnit;
  }
  __device__ int Code(int i) const { return BitPair(bit_pairs, i); }
  __device__ uint32_t Field(int group, int which) const { return fields[group] >> which * 4 & 15; }
  uint8_t fields[16];
  uint8_t bit_pairs[64];
  half scale;
  half minimum;
};

struct BlockQ3_K {
  using Packed = PackedQ3_K;
  static constexpr int kWeights = 256;
  __device__ float Scale(int) const { return scale; }
  __device__ float Peak() const { return Magnitude(scale) * 32 * kCodeUnit; }
  __device__ int Code(int i) const { return BitPair(bit_pairs, i) | SingleBit(thirds, i) << 2; }
  __device__ int GroupScale(int group) const {
    return (Nibble(low_scales, 8, group) | (high_scales[group % 4] >> group / 4 * 2 & 3) << 4) - 32;
  }
  uint8_t thirds[32];
  uint8_t bit_pairs[64];
  uint8_t low_scales[8];
  uint8_t high_scales[4];
  half scale;
};

struct SixBitScaled {
  static constexpr int kWeights = 256;
  __device__ float Scale(int) const { return scale; }
  __device__ float Peak() const {
    return fmaxf(Magnitude(scale) * 64, Magnitude(minimum)) * kCodeUnit;
  }
  __device__ uint32_t Field(int group, int which) const {
    const int own = fields[which * 4 + group % 4];
    return group < 4 ? own & 63 : (fields[4 + group] >> which * 4 & 15) | own >> 6 << 4;
  }
  half scale;
  half minimum;
  uint8_t fields[12];
};

struct BlockQ4_K : SixBitScaled {
  using Packed = PackedQ4_K;
  __device__ int Code(int i) const { return Nibble(nibbles + i / 64 * 32, 32, i % 64); }
  uint8_t nibbles[128];
};

struct BlockQ5_K : SixBitScaled {
  using Packed = PackedQ5_K;
  __device__ int Code(int i) const {
    return Nibble(nibbles + i / 64 * 32, 32, i % 64) | SingleBit(fifths, i) << 4;
  }
  uint8_t fifths[32];
  uint8_t nibbles[128];
};

struct BlockQ6_K {
  using Packed = PackedQ6_K;
  static constexpr int kWeights = 256;
  __device__ float Scale(int) const { return scale; }
  __device__ float Peak() const { return Magnitude(scale) * 128 * kCodeUnit; }
  __device__ int Code(int i) const {
    return Nibble(nibbles + i / 128 * 64, 64, i % 128) | BitPair(bit_pairs, i) << 4;
  }
  __device__ int GroupScale(int group) const { return group_scales[group]; }
  uint8_t nibbles[128];
  uint8_t bit_pairs[64];
  int8_t group_scales[16];
  half scale;
};

// The two scales are multiplied at packing, and rounded as a decoder would round them.
struct BlockIQ4_XS {
  using Packed = PackedIQ4;
  static constexpr int kWeights = 256;
  __device__ float Scale(int i) const {
    const int group = i / 32;
    const int field = (low_scales[group / 2] >> group % 2 * 4 & 15) | (high_scales >> group * 2 & 3)
                                                                          << 4;
    return __half2float(scale) * (field - 32);
  }
  __device__ float Peak() const { return Magnitude(scale) * 32 * kCodeUnit; }
  __device__ int Code(int i) const { return Nibble(nibbles + i / 32 * 16, 16, i % 32); }
  half scale;
  uint16_t high_scales;
  uint8_t low_scales[4];
  uint8_t nibbles[128];
};

}  // namespace isofuse::cuda
