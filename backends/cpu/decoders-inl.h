// One decoder for each weight format (graph/formats.cc defines them). Decode reads a block, which
// need not be aligned, and calls take(column, vector) with its exact f32 weights. Of two columns in
// the same one of the kSumLanes lanes, the lower comes first.
#if defined(ISOFUSE_CPU_DECODERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_DECODERS_INL_H_
#undef ISOFUSE_CPU_DECODERS_INL_H_
#else
#define ISOFUSE_CPU_DECODERS_INL_H_
#endif

#include <bit>
#include <cstdint>

#include "backends/cpu/half.h"
#include "backends/cpu/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

template <typename T>
struct FloatDecoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = kWeights * sizeof(T);

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& /*halves*/, Take take) {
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

struct Q80Decoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 34;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) take(i, hn::Mul(scale, SignedBytes(block + 2 + i)));
  }
};

// Q4_0, Q4_1, Q5_0 and Q5_1. Codes are centred, or else the block has an offset.
template <int kBits, bool kOffset>
struct SmallBlockDecoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = (kOffset ? 4 : 2) + kBits * 4;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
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

// IQ4_NL, and with kFp4 MXFP4.
template <bool kFp4>
struct LevelDecoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = kFp4 ? 17 : 18;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const Vec scale = Splat(kFp4 ? std::bit_cast<float>(Fp4ScaleBits(*block))
                                 : halves[ReadScalar<uint16_t>(block)]);
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) {
      take(i, NibbleLevels(block + kBytes - 16 + i % 16, i / 16, kFp4 ? kFp4Levels : kIq4Levels,
                           scale));
    }
  }
};

// Decodes 256 signed bytes in groups of kGroup, each as value(group, codes).
template <int kGroup, typename Take, typename Value>
HWY_INLINE void TakeGroups(uint8_t (&codes)[256], Take take, Value value) {
  KeepInMemory(codes);
  ISOFUSE_UNROLL
  for (int group = 0; group < 256 / kGroup; ++group) {
    ISOFUSE_UNROLL
    for (int i = group * kGroup; i < (group + 1) * kGroup; i += kLanes)
      take(i, value(group, SignedBytes(codes + i)));
  }
}

// The two low bits of codes in Q2_K and Q3_K.
HWY_INLINE CodeRun BitPairs(const uint8_t* runs, int run, int i) {
  return MoveBits(hn::LoadU(kRun, runs + run / 4 * 32 + i), run % 4 * 2, 2, 0);
}

struct Q2KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 84;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    alignas(64) float factors[2][16];
    alignas(64) uint8_t codes[kWeights];
    ISOFUSE_UNROLL
    for (int i = 0; i < 16; i += kLanes) {
      ISOFUSE_UNROLL
      for (int which = 0; which < 2; ++which) {
        const Vec scale = Splat(halves[ReadScalar<uint16_t>(block + 80 + 2 * which)]);
        Write(Nibbles(block + i, which, [&](Vec field) HWY_ATTR { return hn::Mul(scale, field); }),
              factors[which] + i);
      }
    }
    KeepInMemory(factors);
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR { return BitPairs(block + 16, run, i); });
    TakeGroups<16>(codes, take, [&](int group, Vec code) HWY_ATTR {
      return hn::MulSub(code, Splat(factors[0][group]), Splat(factors[1][group]));
    });
  }
};

struct Q3KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 110;

  // The scales of the first (0) or last (1) eight groups, as signed bytes of four times their
  // value.
  static HWY_INLINE uint64_t Fields(const uint8_t* block, int half) {
    const uint64_t low = ReadScalar<uint64_t>(block + 96) >> half * 4 & 0x0f0f0f0f0f0f0f0f;
    const uint64_t pairs = ReadScalar<uint32_t>(block + 104) >> half * 4;
    return (low | (pairs & 0x03030303) << 4 | (pairs & 0x0c0c0c0c) << 34) << 2 ^ 0x8080808080808080;
  }

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    alignas(64) float scales[16];
    alignas(64) uint8_t codes[kWeights];
    const uint64_t fields[2] = {Fields(block, 0), Fields(block, 1)};
    const float scale = halves[ReadScalar<uint16_t>(block + 108)] / 4;
    ExpandScales<8>(&fields[0], scale, scales);
    ExpandScales<8>(&fields[1], scale, scales + 8);
    KeepInMemory(scales);
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR {
      const CodeRun third = MoveBits(hn::LoadU(kRun, block + i), run, 1, 2);
      return hn::Sub(hn::Or(BitPairs(block + 32, run, i), third), hn::Set(kRun, 4));
    });
    TakeGroups<16>(codes, take, [&](int group, Vec code) HWY_ATTR {
      return hn::Mul(Splat(scales[group]), code);
    });
  }
};

// The scales and minimums at the start of a Q4_K or Q5_K block.
struct SixBitScales {
  HWY_INLINE SixBitScales(const uint8_t* block, const HalfTable& halves) {
    const uint64_t fields[2] = {Fields(block, 0), Fields(block, 1)};
    ExpandScales<8>(&fields[0], halves[ReadScalar<uint16_t>(block)], factors[0]);
    ExpandScales<8>(&fields[1], halves[ReadScalar<uint16_t>(block + 2)], factors[1]);
    KeepInMemory(factors);
  }

  // The eight six-bit scales (0) or minimums (1), one a byte.
  static HWY_INLINE uint64_t Fields(const uint8_t* block, int which) {
    const auto own = ReadScalar<uint32_t>(block + 4 + which * 4);
    const uint32_t shared = ReadScalar<uint32_t>(block + 12) >> which * 4;
    return (own & 0x3f3f3f3f) | uint64_t{(shared & 0x0f0f0f0f) | (own >> 2 & 0x30303030)} << 32;
  }

  HWY_INLINE Vec operator()(int group, Vec code) const {
    return hn::MulSub(code, Splat(factors[0][group]), Splat(factors[1][group]));
  }

  float factors[2][8];
};

struct Q4KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 144;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const SixBitScales scales(block, halves);
    ISOFUSE_UNROLL
    for (int group = 0; group < 8; ++group) {
      const auto value = [&](Vec code) HWY_ATTR { return scales(group, code); };
      ISOFUSE_UNROLL
      for (int i = 0; i < 32; i += kLanes) {
        take(group * 32 + i, Nibbles(block + 16 + group / 2 * 32 + i, group % 2, value));
      }
    }
  }
};

struct Q5KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 176;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const SixBitScales scales(block, halves);
    alignas(64) uint8_t codes[kWeights];
    ExpandCodes(codes, [&](int run, int i) HWY_ATTR {
      return hn::Or(MoveBits(hn::LoadU(kRun, block + 48 + run / 2 * 32 + i), run % 2 * 4, 4, 0),
                    MoveBits(hn::LoadU(kRun, block + 16 + i), run, 1, 4));
    });
    TakeGroups<32>(codes, take, [&](int group, Vec code) HWY_ATTR { return scales(group, code); });
  }
};

struct Q6KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 210;

  // Joins the nibbles and bit pairs of 128 weights while they are bytes. Each code lands in the
  // top six bits with its offset removed, which makes the signed byte four times its value.
  static HWY_INLINE void Join(const uint8_t* nibbles, const uint8_t* pairs, uint8_t* codes) {
    const hn::CappedTag<uint8_t, 32> tag;
    using Bytes = hn::Vec<decltype(tag)>;
    const auto join = [&](Bytes nibble, Bytes pair, uint8_t* to) HWY_ATTR {
      const Bytes code = hn::OrAnd(hn::And(nibble, hn::Set(tag, 0x3c)), pair, hn::Set(tag, 0xc0));
      hn::StoreU(code, tag, to);
    };
    ISOFUSE_UNROLL
    for (int i = 0; i < 32; i += hn::MaxLanes(tag)) {
      const Bytes first = hn::LoadU(tag, nibbles + i);
      const Bytes second = hn::LoadU(tag, nibbles + 32 + i);
      const Bytes high = hn::Xor(hn::LoadU(tag, pairs + i), hn::Set(tag, 0xaa));
      join(hn::ShiftLeft<2>(first), hn::ShiftLeft<6>(high), codes + i);
      join(hn::ShiftLeft<2>(second), hn::ShiftLeft<4>(high), codes + 32 + i);
      join(hn::ShiftRight<2>(first), hn::ShiftLeft<2>(high), codes + 64 + i);
      join(hn::ShiftRight<2>(second), high, codes + 96 + i);
    }
  }

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    alignas(64) float scales[16];
    alignas(64) uint8_t codes[kWeights];
    ExpandScales<16>(block + 192, halves[ReadScalar<uint16_t>(block + 208)] / 4, scales);
    Join(block, block + 128, codes);
    Join(block + 64, block + 160, codes + 128);
    KeepInMemory(scales);
    TakeGroups<16>(codes, take, [&](int group, Vec code) HWY_ATTR {
      return hn::Mul(Splat(scales[group]), code);
    });
  }
};

struct Iq4XsDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 136;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const float scale = halves[ReadScalar<uint16_t>(block)];
    const uint32_t pairs = ReadScalar<uint16_t>(block + 2);
    const auto nibbles = ReadScalar<uint32_t>(block + 4);
    ISOFUSE_UNROLL
    for (int group = 0; group < 8; ++group) {
      const auto field =
          static_cast<int>((nibbles >> group * 4 & 15) | (pairs >> group * 2 & 3) << 4);
      const Vec own = Splat(scale * static_cast<float>(field - 32));
      ISOFUSE_UNROLL
      for (int i = 0; i < 32; i += kLanes) {
        take(group * 32 + i,
             NibbleLevels(block + 8 + group * 16 + i % 16, i / 16, kIq4Levels, own));
      }
    }
  }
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
  }
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
