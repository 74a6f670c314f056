// The functions of portable.h for vectors, and sums whose order does not depend on their width.
//
// Term i of a sum goes to lane i % 16 of sixteen running sums, held in as many vectors as that
// takes. To fold them, the upper half is added to the lower until one lane is left.
//
// Like every -inl.h file, this one is included once for each of Highway's targets.
#if defined(ISOFUSE_COMMON_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_COMMON_LANES_INL_H_
#undef ISOFUSE_COMMON_LANES_INL_H_
#else
#define ISOFUSE_COMMON_LANES_INL_H_
#endif

#include <algorithm>
#include <limits>
#include <span>

#include "backends/common/portable.h"
#include "graph/arithmetic.h"
#include "hwy/highway.h"

// Unrolls a loop over registers. The one-lane target has too many for that to pay.
#undef ISOFUSE_UNROLL
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
#define ISOFUSE_UNROLL _Pragma("GCC unroll 1")
#else
#define ISOFUSE_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Vec = hn::Vec<FloatTag>;
using Ints = hn::Vec<hn::RebindToSigned<FloatTag>>;
using Words = hn::Vec<hn::RebindToUnsigned<FloatTag>>;

inline constexpr FloatTag kFloats;
inline constexpr hn::RebindToSigned<FloatTag> kInts;
inline constexpr hn::RebindToUnsigned<FloatTag> kWords;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kSumLanes = 16;
inline constexpr int kParts = kSumLanes / kLanes;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Words Word(uint32_t value) { return hn::Set(kWords, value); }
HWY_INLINE Ints AsInts(Words words) { return hn::BitCast(kInts, words); }
HWY_INLINE Vec AsFloats(Words words) { return hn::BitCast(kFloats, words); }
HWY_INLINE Vec Read(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Write(Vec value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float Largest(Vec values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

// first, first + 1 and so on. GCC folds only an Iota of integers into a constant on every target.
HWY_INLINE Vec Counting(int first) { return hn::ConvertTo(kFloats, hn::Iota(kInts, first)); }

// sum + a * b. If the product is known to be exact, one instruction gives the same as two.
template <bool kExact>
HWY_INLINE Vec AddProduct(Vec sum, Vec a, Vec b) {
  return kExact ? hn::MulAdd(a, b, sum) : sum + a * b;
}

HWY_INLINE Vec Short(Vec x) {
  const Vec spread = x * Splat(portable::kSplitter);
  return hn::IfThenZeroElse(hn::Abs(x) < Splat(portable::kTiny), spread - (spread - x));
}

HWY_INLINE Vec Reciprocal(Vec x) {
  Vec y = AsFloats(Word(portable::kReciprocalGuess) - hn::BitCast(kWords, x));
  ISOFUSE_UNROLL
  for (int step = 0; step < portable::kNewtonSteps; ++step) y = y + y * (Splat(1) - x * y);
  return y;
}

struct Exponential {
  Vec power;
  Vec excess;
};

HWY_INLINE Exponential SplitExp(Vec x) {
  const Vec shifted = x * Splat(portable::kLog2E) + Splat(portable::kRounder);
  const Vec n = shifted - Splat(portable::kRounder);
  const Vec rest = x - n * Splat(portable::kLn2High) - n * Splat(portable::kLn2Low);
  Vec series = Splat(portable::kExpSeries[0]);
  ISOFUSE_UNROLL
  for (size_t i = 1; i < portable::kExpSeries.size(); ++i)
    series = series * rest + Splat(portable::kExpSeries[i]);
  return {AsFloats(hn::ShiftLeft<23>(hn::BitCast(kWords, shifted) + Word(127))),
          rest + rest * rest * series};
}

// portable::Exp, for x up to 0.
HWY_INLINE Vec ExpBelowOne(Vec x) {
  const auto matters = hn::Ge(x, Splat(-portable::kExpLimit));
  const Exponential exp = SplitExp(hn::IfThenElseZero(matters, x));
  return hn::IfThenElseZero(matters, exp.power * (Splat(1) + exp.excess));
}

// cap * tanh(x / cap). What is not finite is left alone, so that a broken model is still noticed.
HWY_INLINE Vec Capped(Vec x, float cap) {
  const Vec exponent = hn::Abs(x) * Splat(-2 / cap);
  const Exponential exp = SplitExp(hn::Max(exponent, Splat(-portable::kExpLimit)));
  const Vec less_one = exp.power * exp.excess + (exp.power - Splat(1));
  const Vec size = less_one * Reciprocal(Splat(2) + less_one) * Splat(cap);
  return hn::IfThenElse(hn::IsFinite(x), hn::CopySign(size, x), x);
}

struct LaneSums {
  // Empty braces would not do: on Arm, a vector's constructor leaves it as it is.
  HWY_INLINE LaneSums() {
    ISOFUSE_UNROLL
    for (Vec& part : parts) part = Splat(0);
  }

  Vec parts[kParts];
};

template <typename Tag>
HWY_INLINE float FoldHalves(Tag /*tag*/, hn::Vec<Tag> lanes) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(lanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<Tag> half;
    return FoldHalves(half, hn::LowerHalf(half, lanes) + hn::UpperHalf(half, lanes));
#endif
  }
}

HWY_INLINE float Total(LaneSums sums) {
  ISOFUSE_UNROLL
  for (int half = kParts / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) sums.parts[i] = sums.parts[i] + sums.parts[i + half];
  }
  return FoldHalves(kFloats, sums.parts[0]);
}

// Calls visit(part, vector) over `values`, padded to a multiple of kSumLanes with `padding`.
template <typename Visit>
HWY_INLINE void ForEachVector(std::span<const float> values, float padding, Visit visit) {
  float tail[kSumLanes];
  for (size_t first = 0; first < values.size(); first += kSumLanes) {
    const float* group = &values[first];
    if (HWY_UNLIKELY(first + kSumLanes > values.size())) {
      std::fill_n(tail, kSumLanes, padding);
      std::copy(values.begin() + first, values.end(), tail);
      group = tail;
    }
    ISOFUSE_UNROLL
    for (int part = 0; part < kParts; ++part) visit(part, Read(group + part * kLanes));
  }
}

// The sum of term(values), where term(neutral) is 0.
template <typename Term>
HWY_INLINE float SumOf(std::span<const float> values, float neutral, Term term) {
  LaneSums sums;
  ForEachVector(values, neutral, [&](int part, Vec x) HWY_ATTR {
    sums.parts[part] = hn::Add(sums.parts[part], term(x));
  });
  return Total(sums);
}

// Passes over NaN; -infinity if nothing is left.
HWY_INLINE float Largest(std::span<const float> values) {
  Vec largest = Splat(-kInfinity);
  ForEachVector(values, -kInfinity, [&](int /*part*/, Vec x) HWY_ATTR {
    largest = hn::IfThenElse(hn::Gt(x, largest), x, largest);
  });
  return Largest(largest);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
