// One decoder for each weight format (graph/formats.cc defines them). Decode reads a block, which
// need not be aligned, and calls take(column, vector) with its exact f32 weights. Of two columns in
// the same one of the kSumLanes lanes, the lower comes first.
#if defined(ISOFUSE_CPU_DECODERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_DECODERS_INL_H_
#undef ISOFUSE_CPU_DECODERS_INL_H_
#else
#define ISOFUSE_CPU_DECODERS_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "backends/cpu/half.h"
#include "backends/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<FloatTag> kInts;
using Ints = hn::Vec<hn::RebindToSigned<FloatTag>>;

template <typename T>
HWY_INLINE T ReadScalar(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

// As many T as `tag` has lanes, each widened to a lane.
template <typename T, typename Tag>
HWY_INLINE hn::Vec<Tag> Widen(Tag tag, const void* from) {
  const hn::Rebind<T, Tag> narrow;
  if constexpr (HWY_TARGET == HWY_SCALAR) {  // Its loads need alignment.
    return hn::PromoteTo(tag, hn::Set(narrow, ReadScalar<T>(static_cast<const uint8_t*>(from))));
  } else {
    return hn::PromoteTo(tag, hn::LoadU(narrow, static_cast<const T*>(from)));
  }
}

HWY_INLINE Vec SignedBytes(const void* from) {
  return hn::ConvertTo(kFloats, Widen<int8_t>(kInts, from));
}

// value(code) for the low (0) or high (1) nibble of each byte.
template <typename Value>
HWY_INLINE Vec Nibbles(const uint8_t* from, int half, Value value) {
  const Ints bytes = Widen<uint8_t>(kInts, from);
#if HWY_TARGET == HWY_AVX3
  // A vector holds all sixteen values, and the permutation looks at four bits of an index only.
  const Ints codes = half == 0 ? bytes : hn::ShiftRight<4>(bytes);
  return hn::TableLookupLanes(value(hn::Iota(kFloats, 0)), hn::Indices512<float>{codes.raw});
#else
  const Ints codes = half == 0 ? hn::And(bytes, hn::Set(kInts, 15)) : hn::ShiftRight<4>(bytes);
  return value(hn::ConvertTo(kFloats, codes));
#endif
}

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

struct Q40Decoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 18;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
    const auto value = [&](Vec code) HWY_ATTR { return hn::Mul(scale, hn::Sub(code, Splat(8))); };
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) take(i, Nibbles(block + 2 + i % 16, i / 16, value));
  }
};

struct Q50Decoder {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 22;

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    const Vec scale = Splat(halves[ReadScalar<uint16_t>(block)]);
    const auto value = [&](Vec code) HWY_ATTR { return hn::Mul(scale, hn::Sub(code, Splat(16))); };
    const hn::RebindToUnsigned<FloatTag> words;
    const auto fifth_bits = hn::Set(words, ReadScalar<uint32_t>(block + 2));
    ISOFUSE_UNROLL
    for (int i = 0; i < kWeights; i += kLanes) {
      const Vec low = Nibbles(block + 6 + i % 16, i / 16, value);
      const auto fifth = hn::TestBit(fifth_bits, hn::Set(words, 1) << hn::Iota(words, i));
      take(i,
           hn::IfThenElse(hn::RebindMask(kFloats, fifth), hn::MulAdd(scale, Splat(16), low), low));
    }
  }
};

// Widens kCount small integers and multiplies them by `factor`.
template <int kCount>
HWY_INLINE void ExpandScales(const void* bytes, float factor, float* scales) {
  const hn::CappedTag<float, kCount> tag;
  ISOFUSE_UNROLL
  for (int i = 0; i < kCount; i += hn::MaxLanes(tag)) {
    const auto codes =
        Widen<int8_t>(hn::RebindToSigned<decltype(tag)>(), static_cast<const uint8_t*>(bytes) + i);
    hn::StoreU(hn::Mul(hn::ConvertTo(tag, codes), hn::Set(tag, factor)), tag, scales + i);
  }
}

// Makes the compiler read `array` back from memory. A load broadcasts or widens for free, where
// taking lanes out of a register would cost a shuffle.
template <typename T>
HWY_INLINE void KeepInMemory(T& array) {
  asm("" : "+m"(array));
}

struct Q4KDecoder {
  static constexpr int kWeights = 256;
  static constexpr int kBytes = 144;

  // The eight six-bit scales (0) or minimums (1), one a byte.
  static HWY_INLINE uint64_t Fields(const uint8_t* block, int which) {
    const auto own = ReadScalar<uint32_t>(block + 4 + which * 4);
    const uint32_t shared = ReadScalar<uint32_t>(block + 12) >> which * 4;
    return (own & 0x3f3f3f3f) | uint64_t{(shared & 0x0f0f0f0f) | (own >> 2 & 0x30303030)} << 32;
  }

  template <typename Take>
  static HWY_INLINE void Decode(const uint8_t* block, const HalfTable& halves, Take take) {
    uint64_t fields[2] = {Fields(block, 0), Fields(block, 1)};
    float factors[2][8];
    ExpandScales<8>(&fields[0], halves[ReadScalar<uint16_t>(block)], factors[0]);
    ExpandScales<8>(&fields[1], halves[ReadScalar<uint16_t>(block + 2)], factors[1]);
    KeepInMemory(factors);
    ISOFUSE_UNROLL
    for (int group = 0; group < 8; ++group) {
      const auto value = [&](Vec code) HWY_ATTR {
        return hn::MulSub(code, Splat(factors[0][group]), Splat(factors[1][group]));
      };
      ISOFUSE_UNROLL
      for (int i = 0; i < 32; i += kLanes) {
        take(group * 32 + i, Nibbles(block + 16 + group / 2 * 32 + i, group % 2, value));
      }
    }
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
    KeepInMemory(codes);
    ISOFUSE_UNROLL
    for (int group = 0; group < 16; ++group) {
      ISOFUSE_UNROLL
      for (int i = group * 16; i < group * 16 + 16; i += kLanes) {
        take(i, hn::Mul(Splat(scales[group]), SignedBytes(codes + i)));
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
      return visit(Q40Decoder());
    case Format::kQ5_0:
      return visit(Q50Decoder());
    case Format::kQ4_K:
      return visit(Q4KDecoder());
    case Format::kQ6_K:
      return visit(Q6KDecoder());
  }
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
