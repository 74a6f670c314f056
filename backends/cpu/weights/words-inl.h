// Weights are read across: a vector holds the same four bytes of kLanes rows. A format is then
// parsed as a shader would parse it, one row to a lane, and no sum ever crosses lanes.
#if defined(ISOFUSE_CPU_WORDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_WORDS_INL_H_
#undef ISOFUSE_CPU_WORDS_INL_H_
#else
#define ISOFUSE_CPU_WORDS_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "backends/common/lanes-inl.h"
#include "graph/formats.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

inline constexpr uint32_t kEachByte = 0x01010101;

template <typename T>
HWY_INLINE T ReadScalar(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

// As many T as there are lanes, each widened to a lane.
template <typename T, typename Tag>
HWY_INLINE hn::Vec<Tag> Widen(Tag tag, const void* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), static_cast<const T*>(from)));
}

// Shifts left, or right if `bits` is negative.
HWY_INLINE Words Slide(Words words, int bits) {
  if (bits == 0) return words;
  return bits < 0 ? hn::ShiftRightSame(words, -bits) : hn::ShiftLeftSame(words, bits);
}

// The `count` bits from `first` on, moved to `to`.
HWY_INLINE Words Field(Words words, int first, int count, int to = 0) {
  return Slide(words, to - first) & Word(((1u << count) - 1) << to);
}

// The same in each byte.
HWY_INLINE Words ByteFields(Words words, int first, int count, int to = 0) {
  return Slide(words, to - first) & Word(kEachByte * (((1u << count) - 1) << to));
}

// Four bits from `first` on, one to a byte, each at bit `to`.
HWY_INLINE Words SpreadBits(Words words, int first, int to = 0) {
  return Field(words, first, 4) * Word(0x00204081u << to) & Word(kEachByte << to);
}

HWY_INLINE Vec Number(Words integers) { return hn::ConvertTo(kFloats, AsInts(integers)); }

// Of the f16 from bit `first` on.
HWY_INLINE Vec HalfAt(Words words, int first) {
  const Ints bits = AsInts(Field(words, first, 16));
#if HWY_TARGET <= HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
  const auto narrow = hn::DemoteTo(hn::Rebind<uint16_t, FloatTag>(), bits);
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>(), narrow));
#else
  // Highway's own stand-in makes numbers of infinity and NaN.
  int32_t halves[kLanes];
  float numbers[kLanes];
  hn::StoreU(bits, kInts, halves);
  for (int i = 0; i < kLanes; ++i) numbers[i] = HalfToFloat(halves[i]);
  return Read(numbers);
#endif
}

// Of the E4M3 in the lowest byte, as E4m3ToFloat.
HWY_INLINE Vec E4m3(Words words) {
  const Words magnitude = Field(words, 0, 7, 7);
  const Words half = hn::IfThenElse(magnitude == Word(0x7f << 7), Word(0x7e00),
                                    magnitude | Field(words, 7, 1, 15));
  return HalfAt(half, 0) * Splat(256);
}

// Byte by byte, without carries.
HWY_INLINE Words AddBytes(Words a, Words b) {
#if HWY_TARGET == HWY_SCALAR
  const Words low = Word(0x7f * kEachByte);
  return ((a & low) + (b & low)) ^ hn::AndNot(low, a ^ b);
#else
  const hn::Repartition<uint8_t, FloatTag> bytes;
  return hn::BitCast(kWords, hn::BitCast(bytes, a) + hn::BitCast(bytes, b));
#endif
}

// The second and the fourth byte, each widened to 16 bits.
HWY_INLINE Words OddBytes(Words words) {
#if HWY_TARGET == HWY_SCALAR
  return Slide(words, -8) & Word(0x00ff00ff);
#else
  const hn::Repartition<uint16_t, FloatTag> pairs;
  return hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(pairs, words)));
#endif
}

// levels[code] + addend, for the code in each byte.
HWY_INLINE Words LookUp(const Levels& levels, Words addend, Words codes) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t found = 0;
  for (int i = 0; i < 32; i += 8)
    found |= uint32_t{static_cast<uint8_t>(levels[hn::GetLane(codes) >> i & 15])} << i;
  return AddBytes(Word(found), addend);
#else
  const auto table = hn::LoadDup128(hn::Repartition<int8_t, FloatTag>(), levels.data());
  return hn::TableLookupBytes(AddBytes(hn::BitCast(kWords, table), addend), codes);
#endif
}

// Sixteen bytes of each row.
struct Sixteen {
  // Word i is make(i).
  template <typename Make>
  static HWY_INLINE Sixteen Of(Make make) {
    return {{make(0), make(1), make(2), make(3)}};
  }

  HWY_INLINE Words operator[](int word) const { return words[word]; }

  HWY_INLINE Sixteen operator|(const Sixteen& other) const {
    return Of([&](int i) HWY_ATTR { return words[i] | other[i]; });
  }

  // Of every byte.
  HWY_INLINE Sixteen Bits(int first, int count, int to = 0) const {
    return Of([&](int i) HWY_ATTR { return ByteFields(words[i], first, count, to); });
  }

  // One field, counting the bits of all sixteen bytes. It may not straddle words.
  HWY_INLINE Words FieldAt(int first, int count, int to = 0) const {
    return Field(words[first / 32], first % 32, count, to);
  }

  Words words[4];
};

#if HWY_TARGET != HWY_SCALAR
// Sixteen bytes from every fourth row, for as many as `tag` has room.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> EveryFourthRow(Tag tag, const uint8_t* first, size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), first));
  } else {
#if HWY_TARGET <= HWY_AVX3
    const auto row = [&](int i) HWY_ATTR { return ReadScalar<__m128i>(first + i * stride); };
    const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(row(0)), row(4), 1);
    return {_mm512_inserti32x4(_mm512_inserti32x4(two, row(8), 2), row(12), 3)};
#else
    const hn::Half<Tag> half;
    return hn::Combine(tag, EveryFourthRow(half, first + 4 * stride, stride),
                       EveryFourthRow(half, first, stride));
#endif
  }
}
#endif

// The same place in kLanes rows. Nothing need be aligned.
struct Rows {
  HWY_INLINE Sixteen At(int offset) const {
    const uint8_t* from = first + offset;
#if HWY_TARGET == HWY_SCALAR
    return Sixteen::Of([&](int i) { return Word(ReadScalar<uint32_t>(from + 4 * i)); });
#else
    const Sixteen rows = Sixteen::Of(
        [&](int i) HWY_ATTR { return EveryFourthRow(kWords, from + i * stride, stride); });
    const auto zip = [](const Sixteen& x) HWY_ATTR {
      return Sixteen{
          {hn::InterleaveLower(kWords, x[0], x[2]), hn::InterleaveUpper(kWords, x[0], x[2]),
           hn::InterleaveLower(kWords, x[1], x[3]), hn::InterleaveUpper(kWords, x[1], x[3])}};
    };
    return zip(zip(rows));
#endif
  }

  // The four bytes before `end`, without reading past them.
  HWY_INLINE Words WordBefore(int end) const { return At(end - 16)[3]; }

  const uint8_t* first;
  size_t stride;
};

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
