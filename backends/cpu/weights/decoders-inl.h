// Vector decoders for the formats that HasVectorDecoder names (graph/formats.cc defines them). Open
// reads the scales of a block, which need not be aligned. Decode then calls take(column, vector)
// with the exact f32 weights of the kRun columns from `first`. Of two in the same one of the
// kSumLanes lanes, the lower comes first. Runs are short so that a caller can weave several rows'
// chains of additions together.
#if defined(ISOFUSE_CPU_DECODERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_DECODERS_INL_H_
#undef ISOFUSE_CPU_DECODERS_INL_H_
#else
#define ISOFUSE_CPU_DECODERS_INL_H_
#endif

#include <array>
#include <cstdint>

#include "backends/cpu/driver/half.h"
#include "backends/cpu/weights/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// A block that is one run, with nothing worth reading ahead.
struct ShortBlock {
  static constexpr int kWeights = 32;
  static constexpr int kRun = kWeights;

  static HWY_INLINE void Open(const uint8_t* /*block*/, const HalfTable& /*halves*/) {}
};

struct LongBlock {
  static constexpr int kWeights = 256;
  static constexpr int kRun = 64;
};

template <typename T>
struct FloatDecoder : ShortBlock {
  static constexpr int kBytes = kWeights * sizeof(T);

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& /*halves*/, int /*first*/,
                                Take take) {
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) {
      if constexpr (std::is_same_v<T, float>) {
        take(i, ReadScalar<Vec>(block + i * sizeof(T)));
      } else {
        take(i, Widen<T>(kFloats, block + i * sizeof(T)));
      }
    }
  }
};

struct Q80Decoder : ShortBlock {
  static constexpr int kBytes = 34;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, int /*first*/,
                                Take take) {
    const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) take(i, hn::Mul(scale, SignedBytes(block + 2 + i)));
  }
};

// Q4_0, Q4_1, Q5_0 and Q5_1. Codes are centred, or else the block has an offset.
template <int kBits, bool kOffset>
struct SmallBlockDecoder : ShortBlock {
  static constexpr int kBytes = (kOffset ? 4 : 2) + kBits * 4;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, int /*first*/,
                                Take take) {
    const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
    const uint8_t* nibbles = block + kBytes - 16;
    const auto weights = [&](int i, auto value)
                             HWY_ATTR { return Nibbles(nibbles + i % 16, i / 16, value); };
    const auto value = [&](Vec code) HWY_ATTR {
      return kOffset ? hn::MulAdd(scale, code, Splat(halves[ReadScalar<uint16_t>(block + 2)]))
                     : hn::Mul(scale, hn::Sub(code, Splat(1 << (kBits - 1))));
    };
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) {
      if constexpr (kBits == 4) {
        take(i, weights(i, value));
      } else {
        const hn::RebindToUnsigned<FloatTag> words;
        const auto bits = hn::Set(words, ReadScalar<uint32_t>(nibbles - 4));
        const auto fifth =
            hn::RebindMask(kFloats, hn::TestBit(bits, hn::Set(words, 1) << hn::Iota(words, i)));
        // A weight with an offset is rounded, so its code must be whole before that.
        const Vec low =
            kOffset ? weights(i, [](Vec code) HWY_ATTR { return code; }) : weights(i, value);
        const Vec whole =
            hn::IfThenElse(fifth, hn::MulAdd(kOffset ? Splat(1) : scale, Splat(16), low), low);
        take(i, kOffset ? value(whole) : whole);
      }
    }
  }
};

inline constexpr auto kMxfp4Scales = [] {
  std::array<float, 256> scales = {};
  for (uint32_t exponent = 0; exponent < 256; ++exponent) scales[exponent] = Mxfp4Scale(exponent);
  return scales;
}();

// IQ4_NL, and with kFp4 MXFP4.
template <bool kFp4>
struct LevelDecoder : ShortBlock {
  static constexpr int kBytes = kFp4 ? 17 : 18;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, int /*first*/,
                                Take take) {
    const Vec scale = Splat(kFp4 ? kMxfp4Scales[*block] : halves[ReadScalar<uint16_t>(block)]);
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) {
      take(i, NibbleLevels(block + kBytes - 16 + i % 16, i / 16, kFp4 ? kFp4Levels : kIq4Levels,
                           scale));
    }
  }
};

// A block whose codes Open spreads out to one signed byte each. A weight is its code times the
// scale of its group of kGroup, less the group's minimum if there is one.
template <int kGroup, bool kMinimums>
struct SpreadBlock : LongBlock {
  static constexpr int kGroups = kWeights / kGroup;

  template <typename Take>
  HWY_INLINE void Decode(const uint8_t* /*block*/, const HalfTable& /*halves*/, int first,
                         Take take) const {
    ISOFUSE_UNROLL
    for (int i = first; i < first + kRun; i += kLanes) {
      const Vec code = SignedBytes(codes + i);
      const Vec scale = Splat(factors[i / kGroup]);
      if constexpr (kMinimums) {
        take(i, hn::MulSub(code, scale, Splat(factors[kGroups + i / kGroup])));
      } else {
        take(i, hn::Mul(code, scale));
      }
    }
  }

  alignas(64) uint8_t codes[kWeights];
  float factors[kGroups * (kMinimums ? 2 : 1)];  // The scales, then the minimums.
};

// The two low bits of codes in Q2_K and Q3_K.
HWY_INLINE CodeRun BitPairs(const uint8_t* runs, int run, int i) {
  return MoveBits(hn::LoadU(kCodeRun, runs + run / 4 * 32 + i), run % 4 * 2, 2, 0);
}

struct Q2KDecoder : SpreadBlock<16, true> {
  static constexpr int kBytes = 84;

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kGroups; i += kLanes) {
      const Vec scale = Splat(halves[ReadScalar<uint16_t>(block + 80 + i / kGroups * 2)]);
      const auto value = [&](Vec field) HWY_ATTR { return hn::Mul(scale, field); };
      Write(Nibbles(block + i % kGroups, i / kGroups, value), factors + i);
    }
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR { return BitPairs(block + 16, run, i); });
    KeepInMemory(*this);
  }
};

struct Q3KDecoder : SpreadBlock<16, false> {
  static constexpr int kBytes = 110;

  // The scales of the first (0) or last (1) eight groups, as signed bytes of four times their
  // value.
  static HWY_INLINE uint64_t Fields(const uint8_t* block, int half) {
    const uint64_t low = ReadScalar<uint64_t>(block + 96) >> half * 4 & 0x0f0f0f0f0f0f0f0f;
    const uint64_t pairs = ReadScalar<uint32_t>(block + 104) >> half * 4;
    return (low | (pairs & 0x03030303) << 4 | (pairs & 0x0c0c0c0c) << 34) << 2 ^ 0x8080808080808080;
  }

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    const uint64_t fields[2] = {Fields(block, 0), Fields(block, 1)};
    const float scale = halves[ReadScalar<uint16_t>(block + 108)] / 4;
    ExpandScales<8>(&fields[0], scale, factors);
    ExpandScales<8>(&fields[1], scale, factors + 8);
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR {
      const CodeRun third = MoveBits(hn::LoadU(kCodeRun, block + i), run, 1, 2);
      return hn::Sub(hn::Or(BitPairs(block + 32, run, i), third), hn::Set(kCodeRun, 4));
    });
    KeepInMemory(*this);
  }
};

// The eight scales and then the eight minimums of a Q4_K or Q5_K block. Each has six bits: a whole
// field of one byte, or a nibble of one and the top two bits of another.
HWY_INLINE void ExpandSixBitScales(const uint8_t* block, const HalfTable& halves, float* factors) {
  alignas(64) static constexpr int32_t kPlaces[16] = {4, 5, 6,  7,  0x40c, 0x50d, 0x60e, 0x70f,
                                                      8, 9, 10, 11, 0x80c, 0x90d, 0xa0e, 0xb0f};
  const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
  const Vec minimum = Splat(halves[ReadScalar<uint16_t>(block + 2)]);
  ISOFUSE_UNROLL
  for (int i = 0; i < 16; i += kLanes) {
    const Ints index = hn::Iota(kInts, i);
    const Ints pair = BytePairs(block, kPlaces + i);
    const Ints shift = hn::And(hn::And(index, hn::ShiftRight<1>(index)), hn::Set(kInts, 4));
    const auto split = hn::TestBit(index, hn::Set(kInts, 4));
    const Ints low =
        hn::And(pair >> shift, hn::IfThenElse(split, hn::Set(kInts, 15), hn::Set(kInts, 63)));
    const Ints field =
        hn::OrAnd(low, hn::ShiftRight<10>(pair), hn::IfThenElseZero(split, hn::Set(kInts, 48)));
    const auto is_minimum = hn::RebindMask(kFloats, hn::TestBit(index, hn::Set(kInts, 8)));
    const Vec factor = hn::IfThenElse(is_minimum, minimum, scale);
    Write(hn::Mul(hn::ConvertTo(kFloats, field), factor), factors + i);
  }
}

struct Q4KDecoder : LongBlock {
  static constexpr int kBytes = 144;

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    ExpandSixBitScales(block, halves, factors);
    KeepInMemory(factors);
  }

  template <typename Take>
  HWY_INLINE void Decode(const uint8_t* block, const HalfTable& /*halves*/, int first,
                         Take take) const {
    ISOFUSE_UNROLL
    for (int i = first; i < first + kRun; i += kLanes) {
      take(i, Nibbles(block + 16 + first / 2 + i % 32, i / 32 % 2, [&](Vec code) HWY_ATTR {
             return hn::MulSub(code, Splat(factors[i / 32]), Splat(factors[8 + i / 32]));
           }));
    }
  }

  alignas(64) float factors[16];
};

struct Q5KDecoder : SpreadBlock<32, true> {
  static constexpr int kBytes = 176;

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    ExpandSixBitScales(block, halves, factors);
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR {
      return hn::Or(MoveBits(hn::LoadU(kCodeRun, block + 48 + run / 2 * 32 + i), run % 2 * 4, 4, 0),
                    MoveBits(hn::LoadU(kCodeRun, block + 16 + i), run, 1, 4));
    });
    KeepInMemory(*this);
  }
};

struct Q6KDecoder : SpreadBlock<16, false> {
  static constexpr int kBytes = 210;

  // Joins the nibbles and bit pairs of 128 weights while they are bytes. Each code lands in the
  // top six bits with its offset removed, which makes the signed byte four times its value.
  static HWY_INLINE void Join(const uint8_t* nibbles, const uint8_t* pairs, uint8_t* joined) {
    const hn::CappedTag<uint8_t, 64> tag;
    using Bytes = hn::Vec<decltype(tag)>;
    const auto join = [&](Bytes nibble, Bytes pair, uint8_t* to) HWY_ATTR {
      const Bytes code = hn::OrAnd(hn::And(nibble, hn::Set(tag, 0x3c)), pair, hn::Set(tag, 0xc0));
      hn::StoreU(code, tag, to);
    };
    ISOFUSE_UNROLL
    for (int i = 0; i < 64; i += hn::MaxLanes(tag)) {
      // The first 32 of each 64 weights have the lower pair of bits.
      const CodeRun upper = hn::Xor(hn::LoadU(kCodeRun, pairs + i % 32), hn::Set(kCodeRun, 0xaa));
#if HWY_CAP_GE512
      const Bytes high = hn::Combine(tag, upper, Slide(upper, 2));
#else
      const Bytes high = i < 32 ? Slide(upper, 2) : upper;
#endif
      const Bytes low = hn::LoadU(tag, nibbles + i);
      join(Slide(low, 2), Slide(high, 4), joined + i);
      join(Slide(low, -2), high, joined + 64 + i);
    }
  }

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    ExpandScales<16>(block + 192, halves[ReadScalar<uint16_t>(block + 208)] / 4, factors);
    Join(block, block + 128, codes);
    Join(block + 64, block + 160, codes + 128);
    KeepInMemory(*this);
  }
};

struct Iq4XsDecoder : LongBlock {
  static constexpr int kBytes = 136;

  HWY_INLINE void Open(const uint8_t* block, const HalfTable& halves) {
    const float scale = halves[ReadScalar<uint16_t>(block)];
    const uint32_t pairs = ReadScalar<uint16_t>(block + 2);
    const auto nibbles = ReadScalar<uint32_t>(block + 4);
    ISOFUSE_UNROLL
    for (int group = 0; group < 8; ++group) {
      const auto field =
          static_cast<int>((nibbles >> group * 4 & 15) | (pairs >> group * 2 & 3) << 4);
      scales[group] = scale * static_cast<float>(field - 32);
    }
    KeepInMemory(scales);
  }

  template <typename Take>
  HWY_INLINE void Decode(const uint8_t* block, const HalfTable& /*halves*/, int first,
                         Take take) const {
    ISOFUSE_UNROLL
    for (int i = first; i < first + kRun; i += kLanes) {
      take(i, NibbleLevels(block + 8 + i / 32 * 16 + i % 16, i / 16 % 2, kIq4Levels,
                           Splat(scales[i / 32])));
    }
  }

  float scales[8];
};

template <typename Visit>
HWY_INLINE void WithDecoder(Format format, Visit visit) {
  switch (format) {
    case Format::kF32:
      return visit(FloatDecoder<float>());
    case Format::kF16:
      return visit(FloatDecoder<hwy::float16_t>());
    case Format::kBF16:
      return visit(FloatDecoder<hwy::bfloat16_t>());
    case Format::kQ8_0:
      return visit(Q80Decoder());
    case Format::kQ4_0:
      return visit(SmallBlockDecoder<4, false>());
    case Format::kQ5_0:
      return visit(SmallBlockDecoder<5, false>());
    case Format::kQ4_K:
      return visit(Q4KDecoder());
    case Format::kQ6_K:
      return visit(Q6KDecoder());
    case Format::kQ4_1:
      return visit(SmallBlockDecoder<4, true>());
    case Format::kQ5_1:
      return visit(SmallBlockDecoder<5, true>());
    case Format::kQ2_K:
      return visit(Q2KDecoder());
    case Format::kQ3_K:
      return visit(Q3KDecoder());
    case Format::kQ5_K:
      return visit(Q5KDecoder());
    case Format::kIQ4_NL:
      return visit(LevelDecoder<false>());
    case Format::kIQ4_XS:
      return visit(Iq4XsDecoder());
    case Format::kMXFP4:
      return visit(LevelDecoder<true>());
    default:
      HWY_ABORT("no vector decoder");
  }
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
