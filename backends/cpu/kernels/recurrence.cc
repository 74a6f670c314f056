// A lane is a column of the state, and both of its sums run down the rows.
#include "backends/cpu/kernels/recurrence.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/recurrence.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// Takes kVectors at a time for as long as it can, and returns the first column that is left.
template <int kVectors, typename Tag>
HWY_INLINE size_t AdvanceColumns(Tag tag, size_t column, DeltaToken token, Row state, Row out) {
  constexpr size_t kWidth = hn::MaxLanes(Tag());
  const size_t size = out.size();
  const auto decay = hn::Set(tag, token.decay);
  for (; column + kVectors * kWidth <= size; column += kVectors * kWidth) {
    hn::Vec<Tag> sums[kVectors];
    hn::Vec<Tag> changes[kVectors];
    ISOFUSE_UNROLL
    for (auto& sum : sums) sum = hn::Zero(tag);
    for (size_t row = 0; row < size; ++row) {
      const auto key = hn::Set(tag, token.key[row]);
      ISOFUSE_UNROLL
      for (int i = 0; i < kVectors; ++i)
        sums[i] = sums[i] + key * hn::LoadU(tag, &state[row * size + column + i * kWidth]);
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const auto value = hn::LoadU(tag, &token.value[column + i * kWidth]);
      changes[i] = (value - decay * sums[i]) * hn::Set(tag, token.strength);
      sums[i] = hn::Zero(tag);
    }
    for (size_t row = 0; row < size; ++row) {
      const auto key = hn::Set(tag, token.key[row]);
      const auto query = hn::Set(tag, token.query[row]);
      ISOFUSE_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        float* place = &state[row * size + column + i * kWidth];
        const auto next = decay * hn::LoadU(tag, place) + key * changes[i];
        hn::StoreU(next, tag, place);
        sums[i] = sums[i] + query * next;
      }
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], tag, &out[column + i * kWidth]);
  }
  return column;
}

void AdvanceDeltaRule(const DeltaToken& token, Row state, Row out) {
  size_t column = AdvanceColumns<4>(kFloats, 0, token, state, out);
  column = AdvanceColumns<1>(kFloats, column, token, state, out);
  AdvanceColumns<1>(hn::CappedTag<float, 1>(), column, token, state, out);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(AdvanceDeltaRule);

void AdvanceDeltaRule(const DeltaToken& token, Row state, Row out) {
  HWY_DYNAMIC_DISPATCH(AdvanceDeltaRule)(token, state, out);
}

}  // namespace isofuse::cpu
#endif
