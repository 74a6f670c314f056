// Sums whose order does not depend on the width of the machine's vectors.
//
// Term i of a sum goes to lane i % 16 of sixteen running sums, held in as many vectors as that
// takes. To fold them, lane i + 8 is added to lane i, and then neighbours are added in a tree.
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

#include "graph/arithmetic.h"
#include "hwy/contrib/math/math-inl.h"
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

inline constexpr FloatTag kFloats;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kSumLanes = 16;
inline constexpr int kParts = kSumLanes / kLanes;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec Read(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Write(Vec value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float Largest(Vec values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

// first, first + 1 and so on. GCC folds only an Iota of integers into a constant on every target.
HWY_INLINE Vec Counting(int first) {
  return hn::ConvertTo(kFloats, hn::Iota(hn::RebindToSigned<FloatTag>(), first));
}

// exp(x) for x up to 0, and 0 for NaN. Results too small to matter beside exp(0) are 0 as well,
// because arithmetic on subnormal numbers is very slow.
HWY_INLINE Vec ExpBelowOne(Vec x) {
  const auto matters = hn::Ge(x, Splat(-60));
  return hn::IfThenElseZero(matters, hn::Exp(kFloats, hn::IfThenElseZero(matters, x)));
}

// cap * tanh(x / cap). What is not finite is left alone, so that a broken model is still noticed.
HWY_INLINE Vec Capped(Vec x, float cap) {
  const Vec capped = hn::Mul(Splat(cap), hn::Tanh(kFloats, hn::Div(x, Splat(cap))));
  return hn::IfThenElse(hn::IsFinite(x), capped, x);
}

struct LaneSums {
  Vec parts[kParts];
};

// Lay what is left of kCount sums after kLevel rounds of folding end to end: this is vector kIndex.
template <int kCount, int kLevel, int kIndex>
HWY_INLINE Vec Folded(const LaneSums* sums) {
  constexpr int kLastBefore = CeilDiv(kCount * kSumLanes >> (kLevel - 1), kLanes) - 1;
  constexpr int kFirst = 2 * kIndex;
  constexpr int kSecond = std::min(kFirst + 1, kLastBefore);
  if constexpr (kLevel == 1) {
#if HWY_CAP_GE512
    const Vec a = sums[kFirst].parts[0];
    const Vec b = sums[kSecond].parts[0];
    return hn::Add(hn::ConcatLowerLower(kFloats, b, a), hn::ConcatUpperUpper(kFloats, b, a));
#else
    const Vec* lower = sums[kFirst / kParts].parts + kIndex % (kParts / 2);
    return hn::Add(lower[0], lower[kParts / 2]);
#endif
  } else {
    const Vec a = Folded<kCount, kLevel - 1, kFirst>(sums);
    const Vec b = Folded<kCount, kLevel - 1, kSecond>(sums);
#if HWY_TARGET == HWY_SCALAR
    return hn::Add(a, b);
#else
    return hn::Add(hn::ConcatEven(kFloats, b, a), hn::ConcatOdd(kFloats, b, a));
#endif
  }
}

// Folds kCount sums at once, which shares the shuffles. Writes whole vectors to `totals`.
template <int kCount, int kIndex = 0>
HWY_INLINE void Fold(const LaneSums* sums, float* totals) {
  Write(Folded<kCount, 4, kIndex>(sums), totals + kIndex * kLanes);
  if constexpr ((kIndex + 1) * kLanes < kCount) Fold<kCount, kIndex + 1>(sums, totals);
}

HWY_INLINE float Total(const LaneSums& sums) { return hn::GetLane(Folded<1, 4, 0>(&sums)); }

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
  LaneSums sums = {};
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
