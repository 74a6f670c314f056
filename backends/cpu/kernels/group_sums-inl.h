// The integer sums of a group are exact, so the instructions that make them differ and the bits do
// not.
#if defined(ISOFUSE_CPU_GROUP_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_GROUP_SUMS_INL_H_
#undef ISOFUSE_CPU_GROUP_SUMS_INL_H_
#else
#define ISOFUSE_CPU_GROUP_SUMS_INL_H_
#endif

#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/weights/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

inline constexpr bool kManyRegisters = kLanes == 16 || HWY_ARCH_ARM_A64;

// Integer additions may be reordered, and left alone GCC does so until the registers run out.
HWY_INLINE Words InOrder(Words sum) {
#if HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

// Each of these sums a group for one vector of rows and one token, four columns at a time. The dot
// products are in assembly because Highway's targets do not tell which processors have them.

// Two 16-bit products to a lane.
struct PairSum {
  static constexpr uint8_t kBias = kLevelBias;
  static constexpr int kTokens = kManyRegisters ? 6 : 4;

  struct Quad {
    Words even;
    Words odd;
  };

  static HWY_INLINE Quad FromBytes(Words levels) {
    return {levels & Word(0x00ff00ff), OddBytes(levels)};
  }

  // From bit `first` on in each byte.
  static HWY_INLINE Quad FromNibbles(Words packed, int first) {
    const Words mask = Word(0x000f000f);
    return {Slide(packed, -first) & mask, Slide(packed, -first - 8) & mask};
  }

  static HWY_INLINE Words Products(Words a, Words b) {
#if HWY_TARGET <= HWY_AVX3
    return {_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
    return {_mm256_madd_epi16(a.raw, b.raw)};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
    const int16x8_t left = vreinterpretq_s16_u32(a.raw);
    const int16x8_t right = vreinterpretq_s16_u32(b.raw);
    return Words(vreinterpretq_u32_s32(vpaddq_s32(
        vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right))));
#else
    const auto top = [](Words x)
                         HWY_ATTR { return hn::BitCast(kWords, hn::ShiftRight<16>(AsInts(x))); };
    return Field(a, 0, 16) * top(Slide(b, 16)) + Slide(a, -16) * top(b);
#endif
  }

  HWY_INLINE void Start(Words correction) { sum = correction; }

  HWY_INLINE void Add(const Quad& levels, Words even, Words odd) {
    sum = InOrder(sum + Products(levels.even, even) + Products(levels.odd, odd));
  }

  HWY_INLINE Words Total() const { return sum; }

  Words sum;
};

#if HWY_TARGET <= HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
// Four 8-bit products to a lane, for the high bytes and for the low ones.
struct ByteSum {
  static constexpr uint8_t kBias = HWY_ARCH_X86 ? kLevelBias : 0;
  static constexpr int kTokens = kManyRegisters ? 4 : 2;

  using Quad = Words;

  static HWY_INLINE Quad FromBytes(Words levels) { return levels; }
  static HWY_INLINE Quad FromNibbles(Words packed, int first) {
    return ByteFields(packed, first, 4);
  }

  static HWY_INLINE void AddProducts(Words levels, Words x, Words& sum) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(levels.raw), "v"(x.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(levels.raw), "x"(x.raw));
#elif defined(__ARM_FEATURE_DOTPROD)
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(levels.raw), "w"(x.raw));
#else
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(levels.raw), "w"(x.raw));
#endif
  }

  HWY_INLINE void Start(Words correction) {
    high = Word(0);
    low = correction;
  }

  HWY_INLINE void Add(Words levels, Words high_bytes, Words low_bytes) {
    AddProducts(levels, high_bytes, high);
    AddProducts(levels, low_bytes, low);
  }

  HWY_INLINE Words Total() const { return hn::ShiftLeft<8>(high) + low; }

  Words high;
  Words low;
};
#else
using ByteSum = PairSum;
#endif

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
