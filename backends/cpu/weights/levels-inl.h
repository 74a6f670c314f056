// What all who take blocks from the format readers share.
#if defined(ISOFUSE_CPU_LEVELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_LEVELS_INL_H_
#undef ISOFUSE_CPU_LEVELS_INL_H_
#else
#define ISOFUSE_CPU_LEVELS_INL_H_
#endif

#include "backends/cpu/weights/strip.h"
#include "backends/cpu/weights/words-inl.h"
#include "graph/formats/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

template <int kBytes>
HWY_INLINE void PrefetchBytes(const uint8_t* first) {
  ISOFUSE_UNROLL
  for (int offset = 0; offset < kBytes; offset += kCacheLine) PrefetchLine(first + offset);
}

template <typename Block>
constexpr Grouping GroupingOf() {
  if constexpr (blocks::Dense<Block>) {
    return {};
  } else {
    constexpr blocks::Traits kTraits = Block::kTraits;
    const int shared = kTraits.field_columns > 0 ? kTraits.field_columns : kTraits.scale_columns;
    return {std::min(shared, kLongGroup), kTraits.offsets};
  }
}

template <typename Block>
inline constexpr int kUnitBytesOf = sizeof(Block) *
                                    (portable::kIntegerUnit / Block::kTraits.weights);

// One unit's prefetches for a vector of rows are dealt out among its sixteens of columns, since a
// burst would stall.
template <typename Block>
HWY_INLINE void PrefetchShare(RowBytes ahead, unsigned sixteen) {
  if (sixteen * kLanes % 16 == 0)
    PrefetchBytes<kUnitBytesOf<Block>>(ahead.first + sixteen * kLanes / 16 * ahead.stride);
}

// The level of the code in each byte, plus `bias` unless the format has offsets.
template <typename Block>
HWY_INLINE Words LevelsOf(Words codes, Words bias) {
  constexpr const blocks::Traits& kTraits = Block::kTraits;
  if (kTraits.offsets) return codes;
  if (kTraits.levels[1] != 0) return LookUp(kTraits.levels, bias, codes);
  return AddBytes(codes, AddBytes(bias, Word((-kTraits.zero & 255) * kEachByte)));
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
