// The loops have fixed lengths, so that compilers make vector code of them.
#include "backends/cpu/kernels/operands.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "backends/cpu/driver/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/operands.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

using portable::kDenseUnit;
using portable::kIntegerUnit;

// Returns the scale.
HWY_INLINE float ToIntegers(const float* HWY_RESTRICT x, int16_t* HWY_RESTRICT integers) {
  Ints peak = hn::BitCast(kInts, Splat(portable::kTiny));
  for (int i = 0; i < kIntegerUnit; i += kLanes)
    peak = hn::Max(peak, hn::BitCast(kInts, hn::Abs(Read(x + i))));
  // The margin keeps the high byte within range once the low one is signed.
  const uint32_t exponent =
      (static_cast<uint32_t>(hn::GetLane(hn::MaxOfLanes(kInts, peak))) + 0x20000) >> 23;
  const auto inverse = std::bit_cast<float>((254 + 14 - exponent) << 23);
  for (int i = 0; i < kIntegerUnit; ++i)
    integers[i] =
        static_cast<int16_t>(std::bit_cast<uint32_t>(x[i] * inverse + portable::kRounder));
  return exponent >= 255 ? std::numeric_limits<float>::quiet_NaN()
                         : std::bit_cast<float>((exponent - 14) << 23);
}

HWY_INLINE void SplitIntoBytes(const int16_t* HWY_RESTRICT integers, IntegerUnit& unit) {
  auto* HWY_RESTRICT high = reinterpret_cast<uint8_t*>(unit.first);
  auto* HWY_RESTRICT low = reinterpret_cast<uint8_t*>(unit.second);
  for (int i = 0; i < kIntegerUnit; ++i) high[i] = static_cast<uint16_t>(integers[i] + 128) >> 8;
  for (int i = 0; i < kIntegerUnit; ++i) low[i] = static_cast<uint8_t>(integers[i]);
}

HWY_INLINE void SplitIntoPairs(const int16_t* HWY_RESTRICT integers, IntegerUnit& unit) {
  uint32_t pairs[2 * kUnitQuads];
  std::memcpy(pairs, integers, sizeof(pairs));
  for (size_t i = 0; i < kUnitQuads; ++i) {
    unit.first[i] = (pairs[2 * i] & 0xffff) | pairs[2 * i + 1] << 16;
    unit.second[i] = pairs[2 * i] >> 16 | (pairs[2 * i + 1] & 0xffff0000);
  }
}

HWY_INLINE void RoundUnit(const float* x, bool pairs, IntegerUnit& unit) {
  int16_t integers[kIntegerUnit];
  unit.scale = ToIntegers(x, integers);
  pairs ? SplitIntoPairs(integers, unit) : SplitIntoBytes(integers, unit);
  int32_t sums[IntegerUnit::kGroups] = {};
  for (int group = 0; group < kMostGroups; ++group) {
    for (int i = 0; i < kShortGroup; ++i) sums[group] += integers[group * kShortGroup + i];
    sums[kMostGroups + group / 2] += sums[group];
  }
  for (int group = 0; group < IntegerUnit::kGroups; ++group) {
    unit.sums[group] = static_cast<float>(sums[group]);
    unit.corrections[group] = -kLevelBias * sums[group];
  }
}

// Calls visit(unit, its kColumns numbers).
template <size_t kColumns, typename Visit>
HWY_INLINE void ForEachUnit(std::span<const float> row, Visit visit) {
  float padded[kColumns];
  for (size_t first = 0; first < row.size(); first += kColumns) {
    const bool whole = first + kColumns <= row.size();
    if (!whole) std::fill(std::copy(row.begin() + first, row.end(), padded), std::end(padded), 0);
    visit(first / kColumns, whole ? &row[first] : padded);
  }
}

void RoundOperand(std::span<const float> row, const Operand& operand) {
  if (operand.rounding == Rounding::kIntegers) {
    const bool pairs = CurrentInstructionSet().integers == Integers::kPairs;
    const auto prefetch = [&](size_t unit) {
      if (unit * kIntegerUnit < row.size())
        PrefetchToWrite(operand.At<IntegerUnit>(unit), sizeof(IntegerUnit));
    };
    prefetch(0), prefetch(1);
    return ForEachUnit<kIntegerUnit>(row, [&](size_t unit, const float* x) HWY_ATTR {
      prefetch(unit + 2);
      RoundUnit(x, pairs, *operand.At<IntegerUnit>(unit));
    });
  }
  ForEachUnit<kDenseUnit>(row, [&](size_t unit, const float* x) HWY_ATTR {
    float* to = operand.At<DenseUnit>(unit)->columns;
    for (int i = 0; i < kDenseUnit; i += kLanes) Write(Short(Read(x + i)), to + i);
  });
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(RoundOperand);

void RoundOperand(std::span<const float> row, const Operand& operand) {
  HWY_DYNAMIC_DISPATCH(RoundOperand)(row, operand);
}

}  // namespace isofuse::cpu
#endif
