// The layouts of a slab's scales (see packed_formats.cuh).
#pragma once

#include <type_traits>

#include "backends/cuda/driver/ptx.cuh"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {

// weight = subnormal (code - middle) * scale + offset
struct ScaleAndOffset {
  half2 scale;
  half2 offset;
  int middle = 0;
};

__device__ inline half2 Subnormal(int code) { return AsHalves(code * 0x00010001u); }

__device__ inline half2 Broadcast(half2 pair, int which) {
  return which == 0 ? __low2half2(pair) : __high2half2(pair);
}

// For weights that are (code - zero) * scale; `scales` holds two groups.
__device__ inline ScaleAndOffset Centred(half2 scales, int group, int zero) {
  if (zero == 0) return {Broadcast(scales, group), AsHalves(0)};
  const half2 minus_zero = Subnormal(0x8000 | zero);
  return {Broadcast(scales, group), Broadcast(__hmul2_rn(scales, minus_zero), group)};
}

// An f16 scale for every 32 columns.
template <int kZero>
struct HalfScales {
  struct Packed {
    half2 scales[kWarpSize][2];  // [lane][side], for the lane's two groups.
  };

  __device__ void Load(const Packed& packed, int lane) {
    const uint2 both = *reinterpret_cast<const uint2*>(packed.scales[lane]);
    scales[0] = AsHalves(both.x), scales[1] = AsHalves(both.y);
  }

  __device__ ScaleAndOffset At(int step, int side, int gain) const {
    return Centred(scales[side], step / 8, kZero * gain);
  }

  half2 scales[2];
};

// A power of two for every 32 columns, as the high byte of an f16.
template <int kZero>
struct PowerScales {
  struct Packed {
    uint32_t bytes[kWarpSize];  // 2 * side + group
  };

  __device__ void Load(const Packed& packed, int lane) { bytes = packed.bytes[lane]; }

  __device__ ScaleAndOffset At(int step, int side, int gain) const {
    return Centred(AsHalves(__byte_perm(bytes, 0, side == 0 ? 0x1404 : 0x3424)), step / 8,
                   kZero * gain);
  }

  uint32_t bytes;
};

// An f16 scale for every 64 columns.
template <int kZero>
struct LaneScales {
  struct Packed {
    half2 scales[kWarpSize];  // For the two sides.
  };

  __device__ void Load(const Packed& packed, int lane) { scales = packed.scales[lane]; }

  __device__ ScaleAndOffset At(int, int side, int gain) const {
    return Centred(scales, side, kZero * gain);
  }

  half2 scales;
};

// A scale for every 16 columns, as the exponent and the first three mantissa bits of an f16.
template <int kZero>
struct ShortScales {
  struct Packed {
    uint32_t bytes[kWarpSize][2];  // [lane][side]
  };

  __device__ void Load(const Packed& packed, int lane) {
    bytes = *reinterpret_cast<const uint2*>(packed.bytes[lane]);
  }

  __device__ ScaleAndOffset At(int step, int side, int gain) const {
    const uint32_t two = __byte_perm(side == 0 ? bytes.x : bytes.y, 0, step < 8 ? 0x4140 : 0x4342);
    return Centred(AsHalves(two << 7), step / 4 % 2, kZero * gain);
  }

  uint2 bytes;
};

// An f16 scale and offset for every 32 columns.
struct HalfPairs {
  struct alignas(16) Packed {
    half2 pairs[kWarpSize][2][2];  // [lane][side][group]
  };

  __device__ void Load(const Packed& packed, int lane) {
    pairs = *reinterpret_cast<const uint4*>(packed.pairs[lane]);
  }

  __device__ ScaleAndOffset At(int step, int side, int) const {
    const uint32_t all[] = {pairs.x, pairs.y, pairs.z, pairs.w};
    const half2 pair = AsHalves(all[2 * side + step / 8]);
    return {__low2half2(pair), __high2half2(pair)};
  }

  uint4 pairs;
};

// A signed byte for every 16 columns, times an f16 for the row.
template <int kZero>
struct ByteScales {
  struct Packed {
    uint32_t biased[kWarpSize][2];  // [lane][side]: four of scale + 128.
    half row_scales[kTilePairs][2];
  };

  __device__ void Load(const Packed& packed, int lane) {
    biased = *reinterpret_cast<const uint2*>(packed.biased[lane]);
    row_scales = *reinterpret_cast<const half2*>(packed.row_scales[lane / 4]);
  }

  __device__ ScaleAndOffset At(int step, int side, int gain) const {
    // 0x64xx is the f16 1024 + xx.
    const uint32_t two =
        __byte_perm(side == 0 ? biased.x : biased.y, 0x64, step < 8 ? 0x4140 : 0x4342);
    const half2 factors = __hsub2_rn(AsHalves(two), __float2half2_rn(1024 + 128));
    return Centred(__hmul2_rn(factors, Broadcast(row_scales, side)), step / 4 % 2, kZero * gain);
  }

  uint2 biased;
  half2 row_scales;
};

// An odd number below 32 for every kColumns, times an f16 for the row.
template <int kColumns, int kZero>
struct OddScales {
  static constexpr int kFields = 64 / kColumns;
  using Word = std::conditional_t<kFields == 4, uint32_t, uint16_t>;

  struct Packed {
    Word nibbles[kWarpSize];  // Half of each number: the top row's, then the bottom row's.
    half row_scales[kTilePairs][2];
  };

  __device__ void Load(const Packed& packed, int lane) {
    nibbles = kFields == 4 ? packed.nibbles[lane] : __byte_perm(packed.nibbles[lane], 0, 0x4140);
    row_scales = *reinterpret_cast<const half2*>(packed.row_scales[lane / 4]);
  }

  __device__ ScaleAndOffset At(int step, int side, int gain) const {
    const int from = 4 * step / kColumns * 4;
    const uint32_t doubled = (from == 0 ? nibbles << 1 : nibbles >> (from - 1)) & 0x001e001e;
    const half2 factors = __hsub2_rn(AsHalves(doubled | 0x64006400), __float2half2_rn(1024 - 1));
    return Centred(__hmul2_rn(factors, row_scales), side, kZero * gain);
  }

  uint32_t nibbles;
  half2 row_scales;
};

// `fields` has a small integer in each half: a group's scale and its minimum. The scale becomes an
// ordinary number, by way of 1024 + scale; the minimum stays subnormal.
//
// A weight is the small difference of two large numbers, so rounding those costs more than rounding
// it. With a kMiddle, codes count from there and the offset is that code's weight, rounded once.
template <int kMiddle = 0>
__device__ ScaleAndOffset TimesRow(uint32_t fields, uint2 row_scales, int side) {
  const half2 factors = __hsub2_rn(AsHalves(fields | 0x6400), AsHalves(0x6400));
  const half2 row = AsHalves(side == 0 ? row_scales.x : row_scales.y);
  const half2 both = __hmul2_rn(factors, row);
  if constexpr (kMiddle == 0) {
    return {__low2half2(both), __high2half2(both)};
  } else {
    const auto at_middle = [](half2 pair) {
      return __hfma2(__low2half2(pair), Subnormal(kMiddle), __high2half2(pair));
    };
    const half2 errors = __hfma2(factors, row, __hneg2(both));
    return {__low2half2(both), __hadd2_rn(at_middle(both), at_middle(errors)), kMiddle};
  }
}

// A four-bit scale and minimum for every 16 columns, each times an f16 for the row.
struct NibbleScales {
  struct Packed {
    uint32_t nibbles[kWarpSize][2];   // [lane][side]: four scales, then four minimums.
    half2 row_scales[kTilePairs][2];  // [pair][side], for scales and for minimums.
  };

  __device__ void Load(const Packed& packed, int lane) {
    nibbles = *reinterpret_cast<const uint2*>(packed.nibbles[lane]);
    row_scales = *reinterpret_cast<const uint2*>(packed.row_scales[lane / 4]);
  }

  __device__ ScaleAndOffset At(int step, int side, int) const {
    return TimesRow((side == 0 ? nibbles.x : nibbles.y) >> step / 4 * 4 & 0x000f000f, row_scales,
                    side);
  }

  uint2 nibbles;
  uint2 row_scales;
};

// A six-bit scale and minimum for every 32 columns, each times an f16 for the row.
template <int kMiddle>
struct SixBitScales {
  // A lane has four fields, 2 * side + group. Scales are in the low half of `low` and of `high`,
  // minimums in the high half. `low` has fields 0, 1 and four bits of 2; `high` has 3 and the rest.
  struct Packed {
    uint32_t low[kWarpSize];
    uint16_t high[kWarpSize];
    half2 row_scales[kTilePairs][2];  // [pair][side], for scales and for minimums.
  };

  __device__ void Load(const Packed& packed, int lane) {
    low = packed.low[lane];
    high = packed.high[lane];
    row_scales = *reinterpret_cast<const uint2*>(packed.row_scales[lane / 4]);
  }

  __device__ ScaleAndOffset At(int step, int side, int) const {
    const uint32_t spread = __byte_perm(high, 0, 0x4140);
    const uint32_t fields[] = {low, low >> 6, (low >> 12 & 0x000f000f) | (spread >> 2 & 0x00300030),
                               spread};
    return TimesRow<kMiddle>(fields[2 * side + step / 8] & 0x003f003f, row_scales, side);
  }

  uint32_t low;
  uint32_t high;
  uint2 row_scales;
};

}  // namespace isofuse::cuda
