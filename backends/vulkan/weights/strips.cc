#include "backends/vulkan/weights/strips.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "backends/vulkan/weights/half.h"
#include "graph/arithmetic.h"
#include "graph/formats/blocks.h"

namespace isofuse::vulkan {
namespace {

using blocks::kGroup;

constexpr int kBlockStrip = kUnit / kUnitStrips;

template <typename Block>
constexpr StripLayout StripLayoutFor() {
  if constexpr (std::is_same_v<Block, blocks::F8_E4M3>) {
    return {
        .number = kE4m3, .low_bits = 8, .scale_number = kSingle, .unit_scales = 1, .code_words = 2};
  } else if constexpr (blocks::Dense<Block>) {
    const uint32_t half = std::is_same_v<Block, blocks::F16> ? kHalf : kBrain;
    return {.number = sizeof(Block) == 4 ? kSingle : half,
            .low_bits = 8 * sizeof(Block),
            .code_words = 2 * sizeof(Block)};
  } else {
    constexpr blocks::Traits kTraits = Block::kTraits;
    constexpr uint32_t kBits = kTraits.bits;
    StripLayout layout = {
        .low_bits = kTraits.run > 0 ? kBits : std::bit_floor(kBits),
        .zero = kBits == 8 ? 0 : kTraits.zero,  // Whole bytes are stored as their levels.
        .run = kTraits.run,
        .signs = kTraits.signs,
        .offsets = kTraits.offsets,
        .scale_number = std::is_base_of_v<blocks::PowerScaled, Block> ? kBrain : kHalf,
        .unit_scales = kUnit / kTraits.scale_columns,
        .code_words = kBits};
    layout.high_bits = kBits - layout.low_bits;
    if constexpr (kTraits.field_columns > 0) layout.unit_fields = kUnit / kTraits.field_columns;
    if constexpr (kTraits.run > 0) layout.code_words = CeilDiv(kBits, layout.run) + layout.signs;
    for (int i = 0; i < 16; ++i)
      layout.levels[i / 4] |= uint32_t{static_cast<uint8_t>(kTraits.levels[i])} << i % 4 * 8;
    return layout;
  }
}

// A scale times this is an f16. The row's own scale undoes it.
template <int kDivisor>
constexpr float DivisorOf(const blocks::Divided<kDivisor>* /*block*/) {
  return kDivisor;
}
constexpr float DivisorOf(const blocks::IQ1_M* /*block*/) { return 8; }
constexpr float DivisorOf(const void* /*block*/) { return 1; }

// Where the parts of a row start, in words.
struct RowParts {
  RowParts(const StripLayout& layout, int columns) {
    const size_t entries = CeilDiv(columns, layout.unit_columns()) * (1 + layout.offsets);
    const size_t scale_bytes = layout.scale_number == kSingle ? 4 : 2;
    scales = CeilDiv<size_t>(columns, layout.unit_columns() / kUnitStrips) * layout.code_words;
    fields = scales + CeilDiv<size_t>(entries * layout.unit_scales * scale_bytes, 4);
    end = fields + entries * layout.unit_fields / 4;
  }

  size_t scales;
  size_t fields;
  size_t end;
};

// A row on its way into a tile.
struct StripRow {
  template <size_t kWords>
  void PutCodes(size_t strip, const std::array<uint32_t, kWords>& words) const {
    std::byte* start = tile + 4 * kTileRows * kWords * strip;
    for (size_t i = 0; i < kWords / 4; ++i)
      std::memcpy(start + 16 * (i * kTileRows + row), &words[4 * i], 16);
    for (size_t i = kWords / 4 * 4; i < kWords; ++i)
      std::memcpy(start + 4 * (i * kTileRows + row), &words[i], 4);
  }

  // Adds to the list whose end is at byte `end` of the row.
  template <typename Entry>
  void Append(size_t& end, Entry entry) const {
    std::memcpy(tile + 4 * (end / 4 * kTileRows + row) + end % 4, &entry, sizeof(entry));
    end += sizeof(entry);
  }

  const std::byte* source;
  int columns;
  std::span<const float> patch_scales;
  int patch_columns;
  size_t row;
  std::byte* tile;
};

template <typename Block>
auto PlanesOf(const Block& block, int strip) {
  constexpr StripLayout kLayout = StripLayoutFor<Block>();
  std::array<uint8_t, kBlockStrip> codes;
  for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 1  // Unrolled first, it is not vectorised.
    for (int i = 0; i < kGroup; ++i) codes[half * kGroup + i] = block.Code(2 * strip + half, i);
  }
  const auto quads = std::bit_cast<std::array<uint32_t, kBlockStrip / 4>>(codes);
  std::array<uint32_t, kLayout.code_words> words = {};
  const auto put = [&](uint32_t first, uint32_t bits) {
    for (uint32_t j = 0; j < quads.size(); ++j)
      words[first + j % bits] |= (quads[j] >> first & ((1u << bits) - 1) * 0x1010101)
                                 << j / bits * bits;
  };
  put(0, kLayout.low_bits);
  if constexpr (kLayout.high_bits > 0) put(kLayout.low_bits, kLayout.high_bits);
  if constexpr (kLayout.low_bits == 8) {
    for (uint32_t& word : words) word ^= 0x80808080;
  }
  return words;
}

template <typename Block>
auto IndicesOf(const Block& block, int strip) {
  constexpr StripLayout kLayout = StripLayoutFor<Block>();
  constexpr int kRuns = kBlockStrip / kLayout.run;
  std::array<uint32_t, kLayout.code_words> words = {};
  for (int i = 0; i < kRuns; ++i) {
    const uint32_t at = i * kLayout.low_bits;
    const uint32_t index = block.Index(strip * kRuns + i);
    words[at / 32] |= index << at % 32;
    if (at % 32 + kLayout.low_bits > 32) words[at / 32 + 1] |= index >> (32 - at % 32);
  }
  if constexpr (kLayout.signs) {
    for (int i = 0; i < 4; ++i)
      words.back() |= static_cast<uint32_t>(block.Signs(4 * strip + i)) << 8 * i;
  }
  return words;
}

template <typename Block>
void AppendFactors(const Block& block, const StripRow& job, size_t& scales, size_t& fields) {
  constexpr blocks::Traits kTraits = Block::kTraits;
  for (int group = 0; group < kTraits.groups(); group += kTraits.scale_columns / kGroup) {
    const float scale = block.Scale(group) * DivisorOf(&block);
    const bool brain = StripLayoutFor<Block>().scale_number == kBrain;
    job.Append<uint16_t>(scales, brain ? std::bit_cast<uint32_t>(scale) >> 16 : ToHalf(scale));
    if (kTraits.offsets) job.Append(scales, ToHalf(block.Offset()));
  }
  if constexpr (kTraits.field_columns > 0) {
    for (int group = 0; group < kTraits.groups(); group += kTraits.field_columns / kGroup) {
      job.Append<int8_t>(fields, block.Field(group));
      if constexpr (kTraits.offsets) job.Append<int8_t>(fields, block.OffsetField(group));
    }
  }
}

// Each of these returns the row's scale.
template <typename Block>
float PackBlockStrips(const StripRow& job) {
  constexpr blocks::Traits kTraits = Block::kTraits;
  const std::span source(reinterpret_cast<const Block*>(job.source), job.columns / kTraits.weights);
  const RowParts parts(StripLayoutFor<Block>(), job.columns);
  size_t scales = 4 * parts.scales;
  size_t fields = 4 * parts.fields;
  for (size_t strip = 0; const Block& block : source) {
    for (int index = 0; index < kTraits.weights / kBlockStrip; ++index) {
      if constexpr (kTraits.run > 0) {
        job.PutCodes(strip++, IndicesOf(block, index));
      } else {
        job.PutCodes(strip++, PlanesOf(block, index));
      }
    }
    AppendFactors(block, job, scales, fields);
  }
  return (job.patch_scales.empty() ? 1 : job.patch_scales[0]) / DivisorOf(source.data());
}

template <typename Number>
float PackNumbers(const StripRow& job) {
  constexpr StripLayout kLayout = StripLayoutFor<Number>();
  using Words = std::array<uint32_t, kLayout.code_words>;
  const size_t bytes = job.columns * sizeof(Number);
  Words words;
  for (size_t strip = 0; strip < bytes / sizeof(words); ++strip) {
    std::memcpy(words.data(), job.source + strip * sizeof(words), sizeof(words));
    job.PutCodes(strip, words);
  }
  if (const size_t rest = bytes % sizeof(words); rest > 0) {
    words = {};
    std::memcpy(words.data(), job.source + bytes - rest, rest);
    job.PutCodes(bytes / sizeof(words), words);
  }
  if constexpr (kLayout.number != kE4m3) return job.patch_scales.empty() ? 1 : job.patch_scales[0];

  // Shaders read its NaN as a number, so the unit's scale stands in for that.
  const std::span numbers(reinterpret_cast<const Number*>(job.source), job.columns);
  size_t scales = 4 * RowParts(kLayout, job.columns).scales;
  for (size_t first = 0; first < numbers.size(); first += kDenseUnit) {
    const auto unit = numbers.subspan(first, std::min<size_t>(kDenseUnit, numbers.size() - first));
    const float scale = job.patch_scales.empty() ? 1 : job.patch_scales[first / job.patch_columns];
    const bool finite = std::ranges::all_of(unit, &Number::finite);
    job.Append(scales, finite ? scale : std::numeric_limits<float>::quiet_NaN());
  }
  return 1;
}

struct StripPacker {
  template <typename Block>
  static constexpr StripPacker For() {
    if constexpr (blocks::Dense<Block>) {
      return {StripLayoutFor<Block>(), PackNumbers<Block>};
    } else {
      return {StripLayoutFor<Block>(), PackBlockStrips<Block>};
    }
  }

  StripLayout layout;
  float (*pack)(const StripRow&);
};

constexpr auto kStripPackers = []<typename... Blocks>(std::type_identity<std::tuple<Blocks...>>) {
  return std::array{StripPacker::For<Blocks>()...};
}(std::type_identity<blocks::All>());

}  // namespace

StripLayout StripLayoutOf(Format format) {
  return kStripPackers[static_cast<size_t>(format)].layout;
}

size_t StripTileBytes(Format format, int columns) {
  constexpr size_t kCacheLine = 128;
  return RoundUp((RowParts(StripLayoutOf(format), columns).end + 1) * 4 * kTileRows, kCacheLine);
}

void PackStrips(const Weight& weight, int source_row, int row, std::span<std::byte> tile) {
  const float scale = kStripPackers[static_cast<size_t>(weight.format)].pack(
      {.source = &weight.data[source_row * weight.row_bytes()],
       .columns = weight.columns,
       .patch_scales = weight.ScalesOf(source_row),
       .patch_columns = weight.scales.columns,
       .row = static_cast<size_t>(row),
       .tile = tile.data()});
  std::memcpy(&tile.last(kTileRows * sizeof(float))[row * sizeof(float)], &scale, sizeof(scale));
}

}  // namespace isofuse::vulkan
