// A lane is a row of the weight, and one vector of rows goes through the whole depth.
#include "backends/cpu/kernels/single_token.h"

#include <array>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/single_token.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/kernels/group_sums-inl.h"
#include "backends/cpu/weights/levels-inl.h"
#include "backends/cpu/weights/scalar_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// Multiplies one block of a vector of rows, which starts at `column` of the unit.
template <typename Block, typename Sum>
class BlockProduct {
 public:
  HWY_INLINE BlockProduct(const IntegerUnit& x, size_t column, RowBytes ahead)
      : x_(x),
        first_sixteen_(column / 16),
        first_group_(IntegerUnit::FirstGroup(kGrouping.columns) + column / kGrouping.columns),
        ahead_(ahead) {}

  HWY_INLINE void Step(int group, Vec step) { steps_[group] = step; }
  HWY_INLINE void Offset(int group, Vec offset) { offsets_[group] = offset; }

  HWY_INLINE void Levels(int sixteen, const Sixteen& levels) {
    Add(sixteen, [&](int i) HWY_ATTR { return Sum::FromBytes(AddBytes(levels[i], Bias())); });
  }

  HWY_INLINE void Codes(int sixteen, const Sixteen& codes) {
    Add(sixteen, [&](int i) HWY_ATTR { return Sum::FromBytes(LevelsOf<Block>(codes[i], Bias())); });
  }

  HWY_INLINE void Nibbles(int sixteen, const Sixteen& packed, int first) {
    if (!kGrouping.offsets) return Codes(sixteen, packed.Bits(first, 4));
    Add(sixteen, [&](int i) HWY_ATTR { return Sum::FromNibbles(packed[i], first); });
  }

  // Continues the unit's chain.
  HWY_INLINE Vec AddTerms(Vec total) const {
    ISOFUSE_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      Vec term = Number(sums_[group].Total()) * steps_[group];
      if (kGrouping.offsets) term = term + Splat(x_.sums[first_group_ + group]) * offsets_[group];
      total = total + term;
    }
    return total;
  }

 private:
  static constexpr Grouping kGrouping = GroupingOf<Block>();
  static constexpr int kGroups = Block::kTraits.weights / kGrouping.columns;

  static HWY_INLINE Words Bias() { return Word(Sum::kBias * kEachByte); }

  // The readers give a group's first sixteen before its second.
  template <typename Make>
  HWY_INLINE void Add(int sixteen, Make make) {
    PrefetchShare<Block>(ahead_, first_sixteen_ + sixteen);
    const int group = 16 * sixteen / kGrouping.columns;
    if (16 * sixteen % kGrouping.columns == 0) {
      const bool biased = Sum::kBias != 0 && !kGrouping.offsets;
      sums_[group].Start(Word(biased ? x_.corrections[first_group_ + group] : 0));
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const size_t quad = 4 * (first_sixteen_ + sixteen) + i;
      sums_[group].Add(make(i), Word(x_.first[quad]), Word(x_.second[quad]));
    }
  }

  const IntegerUnit& x_;
  size_t first_sixteen_;
  size_t first_group_;
  RowBytes ahead_;
  Sum sums_[kGroups] = {};
  Vec steps_[kGroups];
  Vec offsets_[kGroups];
};

template <typename Block, typename Sum>
HWY_FLATTEN void MultiplyOneToken(RowBytes rows, ReadAhead ahead, const Operand& input, int columns,
                                  float* out) {
  constexpr int kWeights = Block::kTraits.weights;
  Rows in = {rows.first, rows.stride};
  Vec result = Splat(0);
  for (int unit = 0; columns > 0; ++unit) {
    const IntegerUnit& x = *input.At<IntegerUnit>(unit);
    Vec total = Splat(0);
    size_t column = 0;
    do {
      BlockProduct<Block, Sum> product(x, column, ahead.start);
      Unpack(static_cast<const Block*>(nullptr), in, product);
      total = product.AddTerms(total);
      in.first += sizeof(Block);
      column += kWeights;
      columns -= kWeights;
    } while (column < portable::kIntegerUnit && columns > 0);
    result = result + total * Splat(x.scale);
    ahead.start.first += ahead.step;
  }
  Write(result, out);
}

// The other formats spend their time on their own arithmetic, and not on the strip.
template <typename Block>
concept QuickToRead = OneOf<Block, blocks::Q8_0, blocks::Q4_0, blocks::Q4_1, blocks::Q5_0,
                            blocks::Q5_1, blocks::Q2_K, blocks::Q3_K, blocks::Q4_K, blocks::Q5_K,
                            blocks::Q6_K, blocks::IQ4_NL, blocks::IQ4_XS, blocks::MXFP4>;

template <typename Block, typename Sum>
constexpr SingleTokenKernel KernelOf() {
  if constexpr (QuickToRead<Block> && HWY_TARGET < HWY_EMU128) {
    return MultiplyOneToken<Block, Sum>;
  } else {
    return nullptr;
  }
}

template <typename Sum, typename... Blocks>
constexpr auto KernelsWith(const std::tuple<Blocks...>* /*formats*/) {
  return std::array{KernelOf<Blocks, Sum>()...};
}

SingleTokenKernel FindKernel(Integers integers, Format format) {
  constexpr const blocks::All* kAll = nullptr;
  static constexpr std::array kKernels = {KernelsWith<ByteSum>(kAll), KernelsWith<PairSum>(kAll)};
  return kKernels[integers == Integers::kPairs][static_cast<size_t>(format)];
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(FindKernel);

SingleTokenKernel SingleTokenKernelFor(Integers integers, Format format) {
  return HWY_DYNAMIC_DISPATCH(FindKernel)(integers, format);
}

}  // namespace isofuse::cpu
#endif
