// The steps that decoders share: from packed, unaligned bytes to vectors of f32.
#if defined(ISOFUSE_CPU_UNPACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_UNPACK_INL_H_
#undef ISOFUSE_CPU_UNPACK_INL_H_
#else
#define ISOFUSE_CPU_UNPACK_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "backends/common/lanes-inl.h"
#include "graph/formats.h"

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
  return hn::TableLookupLanes(value(Counting(0)), hn::Indices512<float>{codes.raw});
#else
  const Ints codes = half == 0 ? hn::And(bytes, hn::Set(kInts, 15)) : hn::ShiftRight<4>(bytes);
  return value(hn::ConvertTo(kFloats, codes));
#endif
}

// scale * levels[code], likewise.
HWY_INLINE Vec NibbleLevels(const uint8_t* from, int half, const Levels& levels, Vec scale) {
#if HWY_TARGET == HWY_AVX3
  return Nibbles(from, half,
                 [&](Vec) HWY_ATTR { return hn::Mul(scale, SignedBytes(levels.data())); });
#elif HWY_TARGET == HWY_SCALAR
  return hn::Mul(scale, Splat(levels[*from >> half * 4 & 15]));
#else
  // The look-up is of bytes. In a lane's top byte, a shift gives the level its sign.
  const auto table = hn::LoadDup128(hn::Repartition<int8_t, FloatTag>(), levels.data());
  const Ints bytes = Widen<uint8_t>(kInts, from);
  const Ints codes = hn::And(half == 0 ? hn::ShiftLeft<24>(bytes) : hn::ShiftLeft<20>(bytes),
                             hn::Set(kInts, 15 << 24));
  const Ints found = hn::ShiftRight<24>(hn::TableLookupBytes(table, codes));
  return hn::Mul(scale, hn::ConvertTo(kFloats, found));
#endif
}

// The bytes of one run of 32 codes, or as many as a vector holds.
inline constexpr hn::CappedTag<uint8_t, 32> kCodeRun;
using CodeRun = hn::Vec<hn::CappedTag<uint8_t, 32>>;

// Shifts each byte left, or right if `bits` is negative. What comes in is a neighbour's: x86 has no
// shift of bytes, and callers mask anyway.
template <typename Bytes>
HWY_INLINE Bytes Slide(Bytes bytes, int bits) {
#if HWY_TARGET == HWY_SCALAR
  const auto words = bytes;
#else
  const auto words = hn::BitCast(hn::Repartition<uint16_t, hn::DFromV<Bytes>>(), bytes);
#endif
  return hn::BitCast(hn::DFromV<Bytes>(),
                     bits < 0 ? hn::ShiftRightSame(words, -bits) : hn::ShiftLeftSame(words, bits));
}

// Moves the `count` bits at `from` in each byte to `to`, and clears the others.
HWY_INLINE CodeRun MoveBits(CodeRun bytes, int from, int count, int to) {
  return hn::And(Slide(bytes, to - from), hn::Set(kCodeRun, ((1 << count) - 1) << to));
}

// The low two bytes of each lane are those among 16 `bytes` that the low two of its place name.
HWY_INLINE Ints BytePairs(const uint8_t* bytes, const int32_t* places) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(kInts, bytes[*places & 15] | bytes[*places >> 8] << 8);
#else
  return hn::TableLookupBytes(hn::LoadDup128(hn::Repartition<uint8_t, FloatTag>(), bytes),
                              hn::LoadU(kInts, places));
#endif
}

// Fills 256 codes, one a byte. code(run, i) gives those from column 32 run + i.
template <typename Code>
HWY_INLINE void ExpandCodes(uint8_t* codes, Code code) {
  ISOFUSE_UNROLL
  for (int i = 0; i < 256; i += hn::MaxLanes(kCodeRun))
    hn::StoreU(code(i / 32, i % 32), kCodeRun, codes + i);
}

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

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
