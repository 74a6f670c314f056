// The packed form of each weight format, and its decoding into f16 fragments in registers.
//
// A format has a Slab, as it lies in memory, and a Decoder, one lane's share of a slab in
// registers. A quantised format is a layout of codes with a layout of scales, and is within a few
// per cent of its size in the file.
//
// Codes are never converted from integers. Masked into the low bits of an f16, a code is already
// the subnormal number code * 2^-24, so a single fused multiply-add makes two weights. The 2^24
// goes into the scales, which each row multiplies by a power of two that keeps them in range.
#pragma once

#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {

// F32, F16 and BF16, as f16.
struct Dense {
  static constexpr int kSteps = 8;

  struct Slab {
    uint4 fragments[kSteps][kWarpSize];
  };

  struct Decoder {
    __device__ void Load(const Slab& slab, int lane) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) fragments[step] = slab.fragments[step][lane];
    }

    __device__ Fragment operator()(int step) const {
      return {fragments[step].x, fragments[step].y, fragments[step].z, fragments[step].w};
    }

    uint4 fragments[kSteps];
  };
};

// Masks, shifts and permutes share one pipe and multiply-adds another, so a format takes whichever
// it has to spare.
enum class Pipe : uint8_t { kLogic, kMultiply };

__device__ inline uint2 SpreadQuad(uint32_t quad, Pipe spare) {
  const uint32_t odd = __byte_perm(quad, 0, 0x4341);
  return {spare == Pipe::kLogic ? quad & 0x00ff00ff : quad - 256 * odd, odd};
}

// A lane's 128 codes, as a plane of their low bits and a plane of their high bits. Both are made of
// "quads": quad 2 * step + side has that step's columns 0, 2, 1 and 3 in the four bytes of a word.
// A plane of b bits keeps 8 / b quads in each word.
template <int kLow, int kHigh = 0>
struct Codes {
  static constexpr int kWords = 4 * (kLow + kHigh);

  struct Packed {
    uint4 words[kWords / 4][kWarpSize];
  };

  __device__ void Load(const Packed& packed, int lane) {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      const uint4 four = packed.words[i / 4][lane];
      words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
    }
  }

  // Nibbles are masked where they lie, which leaves those of the bottom row 16 times as large.
  static constexpr bool kInPlace = kLow == 4 && kHigh == 0;
  __host__ __device__ static constexpr int Gain(int side) { return kInPlace && side == 1 ? 16 : 1; }

  // The codes of columns 0 and 1, and of columns 2 and 3, as pairs of subnormals.
  __device__ uint2 Subnormals(int step, int side) const {
    if constexpr (kInPlace) {
      const uint32_t mask = 0x000f000f << 4 * side;
      return {words[step] & mask, words[step] >> 8 & mask};
    } else {
      uint32_t quad = Field<kLow, 0>(words, 2 * step + side);
      if constexpr (kHigh > 0) quad |= Field<kHigh, kLow>(words + 4 * kLow, 2 * step + side);
      return SpreadQuad(quad, kLow == 8 ? Pipe::kLogic : Pipe::kMultiply);
    }
  }

  template <int kBits, int kTo>
  __device__ static uint32_t Field(const uint32_t* plane, int quad) {
    const uint32_t word = plane[quad / (8 / kBits)];
    const int from = quad % (8 / kBits) * kBits;
    return (from >= kTo ? word >> (from - kTo) : word << (kTo - from)) &
           ((1u << kBits) - 1) * 0x01010101 << kTo;
  }

  uint32_t words[kWords];
};

// Sixteen levels, half of them negative, as two tables of magnitudes for PickBytes.
struct LevelTables {
  constexpr explicit LevelTables(Levels levels) : swap(levels.back() < 0 ? 8 : 0) {
    for (int i = 0; i < 8; ++i) {
      negative |= static_cast<uint64_t>(-levels[i ^ swap]) << 8 * i;
      positive |= static_cast<uint64_t>(levels[(15 - i) ^ swap]) << 8 * i;
    }
  }

  uint64_t negative = 0;
  uint64_t positive = 0;  // Backwards, so that 15 - index picks from it.
  int swap;               // Turns a file's index into ours, in which negative levels come first.
};

// Four-bit indices into levels. Word `step` has the quad of the top row in its low nibbles and that
// of the bottom row in its high ones.
template <Format kFormat>
struct IndexedCodes : Codes<4> {
  static constexpr LevelTables kTables{kFormat == Format::kMXFP4 ? kFp4Levels : kIq4Levels};

  __host__ __device__ static constexpr int Gain(int) { return 1; }

  // A table gives zero for an index above 7. The code is 128 + level.
  __device__ uint2 Subnormals(int step, int side) const {
    const uint32_t word = words[step];
    const uint32_t four = side == 0 ? word : AddHalf(0, 1, word, side);
    const uint32_t quad = 0x80808080 - PickBytes(InRegisters(kTables.negative), four) +
                          PickBytes(InRegisters(kTables.positive), AddHalf(0xffff, -1, word, side));
    return SpreadQuad(quad, side == 0 ? Pipe::kLogic : Pipe::kMultiply);
  }
};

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

template <typename CodeLayout, typename ScaleLayout>
struct Quantised {
  using Codes = CodeLayout;
  using Scales = ScaleLayout;
  static constexpr int kSteps = kUnitSteps;

  struct Slab {
    typename Codes::Packed codes;
    typename Scales::Packed scales;
  };

  struct Decoder {
    __device__ void Load(const Slab& slab, int lane) {
      scales.Load(slab.scales, lane);
      codes.Load(slab.codes, lane);
    }

    // Callers unroll their steps, so that steps with one scale share its computation.
    __device__ Fragment operator()(int step) const {
      Fragment fragment;
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const ScaleAndOffset group = scales.At(step, side, Codes::Gain(side));
        const auto weights = [&](half2 pair) {
          if (group.middle != 0) pair = __hsub2_rn(pair, Subnormal(group.middle));
          return AsBits(__hfma2(pair, group.scale, group.offset));
        };
        const uint2 subnormals = codes.Subnormals(step, side);
        fragment.pairs[side] = weights(AsHalves(subnormals.x));
        fragment.pairs[2 + side] = weights(AsHalves(subnormals.y));
      }
      return fragment;
    }

    Codes codes;
    Scales scales;
  };
};

using PackedQ8_0 = Quantised<Codes<8>, HalfScales<128>>;
using PackedQ4_0 = Quantised<Codes<4>, HalfScales<8>>;
using PackedQ5_0 = Quantised<Codes<4, 1>, HalfScales<16>>;
using PackedQ4_1 = Quantised<Codes<4>, HalfPairs>;
using PackedQ5_1 = Quantised<Codes<4, 1>, HalfPairs>;
using PackedQ2_K = Quantised<Codes<2>, NibbleScales>;
using PackedQ3_K = Quantised<Codes<2, 1>, ByteScales<4>>;
using PackedQ4_K = Quantised<Codes<4>, SixBitScales<0>>;  // A middle would cost a tenth in speed.
using PackedQ5_K = Quantised<Codes<4, 1>, SixBitScales<16>>;
using PackedQ6_K = Quantised<Codes<4, 2>, ByteScales<32>>;
using PackedIQ4 = Quantised<IndexedCodes<Format::kIQ4_NL>, HalfScales<128>>;
using PackedMXFP4 = Quantised<IndexedCodes<Format::kMXFP4>, HalfScales<128>>;

// Calls visit(Packed{}) with the packed type of `format`.
#pragma nv_exec_check_disable
template <typename Visitor>
__host__ __device__ __forceinline__ void WithPackedFormat(Format format, Visitor visit) {
  switch (format) {
    case Format::kF32:
    case Format::kF16:
    case Format::kBF16:
      return visit(Dense{});
    case Format::kQ8_0:
      return visit(PackedQ8_0{});
    case Format::kQ4_0:
      return visit(PackedQ4_0{});
    case Format::kQ5_0:
      return visit(PackedQ5_0{});
    case Format::kQ4_K:
      return visit(PackedQ4_K{});
    case Format::kQ6_K:
      return visit(PackedQ6_K{});
    case Format::kQ4_1:
      return visit(PackedQ4_1{});
    case Format::kQ5_1:
      return visit(PackedQ5_1{});
    case Format::kQ2_K:
      return visit(PackedQ2_K{});
    case Format::kQ3_K:
      return visit(PackedQ3_K{});
    case Format::kQ5_K:
      return visit(PackedQ5_K{});
    case Format::kIQ4_NL:
    case Format::kIQ4_XS:
      return visit(PackedIQ4{});
    case Format::kMXFP4:
      return visit(PackedMXFP4{});
    default:  // Refused by support.cc.
      return;
  }
}

}  // namespace isofuse::cuda
