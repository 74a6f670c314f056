// A lane is a row of the weight. A tile is the strip's two vectors by a few tokens, whose numbers
// are broadcast. The integer sums of a group are exact, so the instructions that make them differ
// and the bits do not.
#include "backends/cpu/kernels/strip_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/strip_products.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/weights/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

constexpr int kStripRows = 2 * kLanes;
constexpr bool kManyRegisters = kLanes == 16 || HWY_ARCH_ARM_A64;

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

  HWY_INLINE void Add(Words levels, Words even, Words odd) {
    const Words mask = Word(0x00ff00ff);
    sum = InOrder(sum + Products(levels & mask, even) + Products(Slide(levels, -8) & mask, odd));
  }

  HWY_INLINE Words Total() const { return sum; }

  Words sum;
};

#if HWY_TARGET <= HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
// Four 8-bit products to a lane, for the high bytes and for the low ones.
struct ByteSum {
  static constexpr uint8_t kBias = HWY_ARCH_X86 ? kLevelBias : 0;
  static constexpr int kTokens = kManyRegisters ? 4 : 2;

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

template <typename Sum, int kGroup, bool kOffsets, int kTokens>
HWY_NOINLINE HWY_FLATTEN void IntegerTile(const IntegerStrip& strip, int groups,
                                          const IntegerUnit* x, int tokens, float* out,
                                          size_t stride) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens)
      return IntegerTile<Sum, kGroup, kOffsets, kTokens - 1>(strip, groups, x, tokens, out, stride);
  }
  constexpr int kQuads = kGroup / 4;
  constexpr bool kBiased = Sum::kBias != 0 && !kOffsets;
  Vec totals[2 * kTokens];
  ISOFUSE_UNROLL
  for (Vec& total : totals) total = Splat(0);
  for (size_t group = 0; group < groups; ++group) {
    const size_t own = IntegerUnit::FirstGroup(kGroup) + group;
    Sum sums[2 * kTokens] = {};
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i)
      sums[i].Start(Word(kBiased ? x[i / 2].corrections[own] : 0));
    ISOFUSE_UNROLL
    for (int step = 0; step < kQuads; ++step) {
      const size_t quad = group * kQuads + step;
      const uint32_t* levels = strip.levels + quad * kStripRows;
      const Words both[2] = {hn::Load(kWords, levels), hn::Load(kWords, levels + kLanes)};
      ISOFUSE_UNROLL
      for (int i = 0; i < 2 * kTokens; ++i)
        sums[i].Add(both[i % 2], Word(x[i / 2].first[quad]), Word(x[i / 2].second[quad]));
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i) {
      const size_t place = group * kStripRows + i % 2 * kLanes;
      Vec term = Number(sums[i].Total()) * Read(strip.steps + place);
      if (kOffsets) term = term + Splat(x[i / 2].sums[own]) * Read(strip.offsets + place);
      totals[i] = totals[i] + term;
    }
  }
  ISOFUSE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) {
    float* to = out + i / 2 * stride + i % 2 * kLanes;
    Write(Read(to) + totals[i] * Splat(x[i / 2].scale), to);
  }
}

template <typename Sum, int kGroup, bool kOffsets>
void MultiplyIntegers(const IntegerStrip& strip, int columns, const IntegerUnit* x,
                      const Matrix& out) {
  for (int token = 0; token < out.rows; token += Sum::kTokens) {
    IntegerTile<Sum, kGroup, kOffsets, Sum::kTokens>(
        strip, columns / kGroup, x + token, out.rows - token, out[token].data(), out.stride);
  }
}

template <typename Sum>
IntegerKernel KernelWith(Grouping grouping) {
  constexpr decltype(IntegerKernel::multiply) kKernels[2][2] = {
      {MultiplyIntegers<Sum, kShortGroup, false>, MultiplyIntegers<Sum, kShortGroup, true>},
      {MultiplyIntegers<Sum, kLongGroup, false>, MultiplyIntegers<Sum, kLongGroup, true>}};
  return {kKernels[grouping.columns == kLongGroup][grouping.offsets], Sum::kBias};
}

IntegerKernel VectorKernel(Integers integers, Grouping grouping) {
  return integers == Integers::kPairs ? KernelWith<PairSum>(grouping)
                                      : KernelWith<ByteSum>(grouping);
}

template <int kTokens>
HWY_NOINLINE HWY_FLATTEN void DenseTile(const DenseStrip& strip, const DenseUnit* x, int tokens,
                                        float* out, size_t stride) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens) return DenseTile<kTokens - 1>(strip, x, tokens, out, stride);
  }
  Vec sums[2 * kTokens];
  ISOFUSE_UNROLL
  for (Vec& sum : sums) sum = Splat(0);
  for (size_t column = 0; column < portable::kDenseUnit; ++column) {
    const float* weights = strip.weights + column * kStripRows;
    const Vec both[2] = {Read(weights), Read(weights + kLanes)};
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i)
      sums[i] = AddProduct</*kExact=*/true>(sums[i], both[i % 2], Splat(x[i / 2].columns[column]));
  }
  ISOFUSE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) {
    float* to = out + i / 2 * stride + i % 2 * kLanes;
    Write(Read(to) + sums[i], to);
  }
}

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out) {
  constexpr int kTokens = kManyRegisters ? 8 : 6;
  for (int token = 0; token < out.rows; token += kTokens)
    DenseTile<kTokens>(strip, x + token, out.rows - token, out[token].data(), out.stride);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(VectorKernel);
HWY_EXPORT(MultiplyDense);

IntegerKernel VectorKernel(Integers integers, Grouping grouping) {
  return HWY_DYNAMIC_DISPATCH(VectorKernel)(integers, grouping);
}

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(MultiplyDense)(strip, x, out);
}

}  // namespace isofuse::cpu
#endif
