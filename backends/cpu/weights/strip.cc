#include "backends/cpu/weights/strip.h"

#include <array>
#include <tuple>

#include "graph/formats/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/weights/strip.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/weights/codebook_blocks-inl.h"
#include "backends/cpu/weights/levels-inl.h"
#include "backends/cpu/weights/scalar_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

constexpr int kStripRows = 2 * kLanes;

// Puts blocks of one vector of rows in their places.
template <typename Block>
struct StripWriter {
  HWY_INLINE void Step(int group, Vec step) const { Write(step, strip.steps + Place(group)); }
  HWY_INLINE void Offset(int group, Vec offset) const {
    Write(offset, strip.offsets + Place(group));
  }

  HWY_INLINE void Levels(int sixteen, const Sixteen& levels) const {
    Put(sixteen, [&](int i) HWY_ATTR { return AddBytes(levels[i], bias); });
  }

  HWY_INLINE void Codes(int sixteen, const Sixteen& codes) const {
    Put(sixteen, [&](int i) HWY_ATTR { return LevelsOf<Block>(codes[i], bias); });
  }

  HWY_INLINE void Nibbles(int sixteen, const Sixteen& packed, int first) const {
    Codes(sixteen, packed.Bits(first, 4));
  }

  HWY_INLINE int Place(int group) const {
    return (column / GroupingOf<Block>().columns + group) * kStripRows + row;
  }

  template <typename Make>
  HWY_INLINE void Put(int sixteen, Make make) const {
    const unsigned call = column / 16 + sixteen;
    PrefetchShare<Block>({ahead.first + row * ahead.stride, ahead.stride}, call);
    ISOFUSE_UNROLL
    for (int i = 0; i < 4; ++i)
      hn::Store(make(i), kWords, strip.levels + (4 * call + i) * kStripRows + row);
  }

  Words bias;
  IntegerStrip& strip;
  RowBytes ahead;
  int row;
  unsigned column;
};

template <typename Block>
HWY_FLATTEN void UnpackIntegers(RowBytes rows, RowBytes ahead, int columns, uint8_t bias,
                                IntegerStrip& strip) {
#pragma GCC unroll 1
  for (int row = 0; row < kStripRows; row += kLanes) {
    StripWriter<Block> out = {Word(bias * kEachByte), strip, ahead, row, 0};
    Rows in = {rows.first + row * rows.stride, rows.stride};
    do {
      Unpack(static_cast<const Block*>(nullptr), in, out);
      in.first += sizeof(Block);
      out.column += Block::kTraits.weights;
    } while (Block::kTraits.weights < portable::kIntegerUnit && out.column < columns);
  }
}

// Number i of a word.
template <typename Block>
HWY_INLINE Vec NumberIn(Words word, int i) {
  if (std::is_same_v<Block, blocks::F32>) return AsFloats(word);
  if (std::is_same_v<Block, blocks::BF16>) return AsFloats(Field(word, 16 * i, 16, 16));
  if (std::is_same_v<Block, blocks::F16>) return HalfAt(word, 16 * i);
  return E4m3(Slide(word, -8 * i));
}

template <typename Block>
HWY_FLATTEN void UnpackDense(RowBytes rows, RowBytes ahead, DenseStrip& strip) {
  constexpr int kUnitBytes = portable::kDenseUnit * sizeof(Block);
  constexpr int kInWord = 4 / sizeof(Block);
  for (int row = 0; row < kStripRows; row += kLanes) {
    const Rows in = {rows.first + row * rows.stride, rows.stride};
    float* to = strip.weights + row;
    for (int offset = 0; offset < kUnitBytes; offset += 16) {
      for (int i = offset * kLanes / kUnitBytes; i < (offset + 16) * kLanes / kUnitBytes; ++i)
        PrefetchBytes<kUnitBytes>(ahead.first + (row + i) * ahead.stride);
      const Sixteen some = in.At(offset);
      ISOFUSE_UNROLL
      for (int i = 0; i < 4 * kInWord; ++i, to += kStripRows)
        Write(NumberIn<Block>(some[i / kInWord], i % kInWord), to);
    }
  }
}

template <typename Block>
constexpr Unpackers UnpackersOf() {
  if constexpr (blocks::Dense<Block>) {
    return {.dense = UnpackDense<Block>};
  } else {
    return {.integers = UnpackIntegers<Block>};
  }
}

template <typename... Blocks>
constexpr auto Describe(const std::tuple<Blocks...>* /*formats*/) {
  return std::array{std::pair(UnpackersOf<Blocks>(), GroupingOf<Blocks>())...};
}

constexpr auto kFormats = Describe(static_cast<const blocks::All*>(nullptr));

Unpackers FindUnpackers(Format format) { return kFormats[static_cast<size_t>(format)].first; }
Grouping FindGrouping(Format format) { return kFormats[static_cast<size_t>(format)].second; }
int StripRows() { return kStripRows; }

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(FindUnpackers);
HWY_EXPORT(FindGrouping);
HWY_EXPORT(StripRows);

Unpackers UnpackersOf(Format format) { return HWY_DYNAMIC_DISPATCH(FindUnpackers)(format); }
Grouping GroupingOf(Format format) { return HWY_DYNAMIC_DISPATCH(FindGrouping)(format); }
int StripRows() { return HWY_DYNAMIC_DISPATCH(StripRows)(); }

}  // namespace isofuse::cpu
#endif
