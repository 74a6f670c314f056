#include "backends/vulkan/weights/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/vulkan/weights/half.h"
#include "backends/vulkan/weights/layouts.h"
#include "graph/formats/blocks.h"

namespace isofuse::vulkan {
namespace {

using blocks::kGroup;
using StripCodes = std::array<uint16_t, kStrip>;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// A row on its way into a tile.
struct RowJob {
  const std::byte* source;
  int columns;
  std::span<const float> patch_scales;  // Unless there is but one.
  int patch_columns;
  int row;
  std::byte* tile;
};

// One lane's words in a stripe.
template <int kWords>
struct LaneWords {
  std::byte* operator[](int word) const {
    const bool in_fours = word < kWords / 4 * 4;
    return stripe +
           (in_fours ? (word / 4 * kTeam + lane) * 16 + word % 4 * 4 : (word * kTeam + lane) * 4);
  }

  std::byte* stripe;
  int lane;
};

template <int kWords>
LaneWords<kWords> WordsOf(std::byte* tile, int row, int strip) {
  return {tile + size_t{4} * kTeam * kWords * (strip / kStripeStrips),
          row / 2 * 4 + strip % kStripeStrips};
}

void PutHalf(float value, std::byte* at) {
  const uint16_t bits = ToHalf(value);
  std::memcpy(at, &bits, sizeof(bits));
}

// The power of two that brings `bound` just under 2^15.
float GainFor(float bound) {
  if (!std::isnormal(bound)) return 1;
  return std::ldexp(1.0f, std::min(14 - std::ilogb(bound), 126));
}

template <int kBits, int kWords>
[[gnu::always_inline]] inline void PutPlane(const StripCodes& codes, int from,
                                            LaneWords<kWords> words, int first_word) {
  // First as if the plane had at least four bits, which fills a vector.
  constexpr int kWide = std::max(kBits, 4);
  std::array<uint16_t, 2 * kWide> halves = {};
  for (int field = 0; field < 16 / kWide; ++field) {
    for (int i = 0; i < 2 * kWide; ++i) {
      halves[i] |= (codes[field * 2 * kWide + i] >> from & ((1 << kBits) - 1)) << field * kWide;
    }
  }
  const auto wide = std::bit_cast<std::array<uint32_t, kWide>>(halves);
  for (int word = 0; word < kBits; ++word) {
    uint32_t bits = 0;
    for (int i = 0; i < kWide; i += kBits) bits |= wide[word + i] << i;
    std::memcpy(words[first_word + word], &bits, sizeof(bits));
  }
}

// Strip `index` of a block, with the fields that scale it.
template <typename Block, int kWords>
void PutCodes(const Block& block, int index, float gain, int side, LaneWords<kWords> words) {
  constexpr Layout kLayout = LayoutFor<Block>();
  constexpr int kLow = kLayout.low_bits;
  constexpr int kHigh = kLayout.high_bits;
  StripCodes codes;
  for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 1  // Unrolled first, it is not vectorised.
    for (int i = 0; i < kGroup; ++i) codes[half * kGroup + i] = block.Code(2 * index + half, i);
  }
  PutPlane<kLow>(codes, 0, words, side * kLow);
  if constexpr (kHigh > 0) PutPlane<kHigh>(codes, kLow, words, 2 * kLow + side * kHigh);
  for (int field = 0; field < Fields(kLayout); ++field) {
    const int group = 2 * index + field / (1 + kLayout.offsets);
    const bool is_offset = kLayout.offsets && field % 2 == 1;
    if constexpr (kLayout.byte_scales) {
      int value = block.Field(group);
      if constexpr (kLayout.offsets) value = is_offset ? block.OffsetField(group) : value;
      words[CodeWords(kLayout) + field / 2][2 * side + field % 2] =
          static_cast<std::byte>(value + 128);
    } else {
      PutHalf((is_offset ? block.Offset() : block.Scale(group)) * gain,
              words[CodeWords(kLayout) + field] + 2 * side);
    }
  }
}

template <typename Block, int kWords>
void PutIndices(const Block& block, int index, int side, LaneWords<kWords> words) {
  constexpr Layout kLayout = LayoutFor<Block>();
  constexpr int kRuns = kStrip / kLayout.run;
  std::array<uint32_t, kWords + 1> halves = {};
  int at = 0;
  const auto append = [&](uint32_t value, int bits) {
    halves[at / 16] |= value << at % 16;
    halves[at / 16 + 1] |= value << at % 16 >> 16;
    at += bits;
  };
  for (int i = 0; i < kRuns; ++i) append(block.Index(index * kRuns + i), kLayout.low_bits);
  if constexpr (kLayout.signs) {
    for (int i = 0; i < 4; ++i) append(block.Signs(4 * index + i), 8);
  }
  for (int i = 0; i < Fields(kLayout); ++i) append(block.Field(2 * index + i) / 2, 4);
  for (int word = 0; word < kWords; ++word) std::memcpy(words[word] + 2 * side, &halves[word], 2);
}

// Each of these returns the row's scale.
template <typename Block>
float PackBlocks(RowJob job) {
  constexpr blocks::Traits kTraits = Block::kTraits;
  constexpr Layout kLayout = LayoutFor<Block>();
  const std::span source(reinterpret_cast<const Block*>(job.source), job.columns / kTraits.weights);

  constexpr float kLargestLevel =
      kLayout.levels[0] != 0 || kTraits.run > 0 ? 128 : 1 << kTraits.bits;
  constexpr float kLargestField = kTraits.field_columns > 0 ? 128 : 1;
  blocks::Peak bound;
  for (const Block& block : source) {
    for (int group = 0; group < kTraits.groups(); group += kTraits.scale_columns / kGroup) {
      bound.Add((std::abs(block.Scale(group)) * kLargestLevel + std::abs(block.Offset())) *
                kLargestField);
    }
  }
  if (!bound.finite()) return kNan;
  const float gain = GainFor(bound.value());

  const int side = job.row % 2;
  std::byte* unit_scales = job.tile + SlabsBytes(kLayout, job.columns) +
                           job.row / 2 * 4 * (1 + kLayout.offsets) + 2 * side;
  for (int strip = 0; const Block& block : source) {
    for (int index = 0; index < kTraits.weights / kStrip; ++index) {
      const auto words = WordsOf<StripeWords(kLayout)>(job.tile, job.row, strip++);
      if constexpr (kTraits.run > 0) {
        PutIndices(block, index, side, words);
      } else {
        PutCodes(block, index, gain, side, words);
      }
    }
    if (kLayout.unit_stripes == 0) continue;
    PutHalf(block.Scale(0) * gain, unit_scales);
    if (kLayout.offsets) PutHalf(block.Offset() * gain, unit_scales + 4);
    unit_scales += UnitScaleBytes(kLayout);
  }
  return 1 / gain;
}

// Zeros follow the row's end.
template <typename Bits>
[[gnu::always_inline]] inline std::array<Bits, kStrip> StripAt(const RowJob& job, int first) {
  std::array<Bits, kStrip> strip = {};
  const std::byte* from = job.source + first * sizeof(Bits);
  if (first + kStrip <= job.columns) {
    std::memcpy(strip.data(), from, sizeof(strip));
  } else {
    std::memcpy(strip.data(), from, (job.columns - first) * sizeof(Bits));
  }
  return strip;
}

// The largest magnitude in a row of numbers, which order as their bits do.
template <typename Number>
Number PeakOf(const RowJob& job) {
  using Bits = decltype(Number::bits);
  using Signed = std::make_signed_t<Bits>;
  std::array<Signed, kStrip> peaks = {};
  for (int first = 0; first < job.columns; first += kStrip) {
    const auto strip = StripAt<Bits>(job, first);
    for (int i = 0; i < kStrip; ++i) {
      peaks[i] = std::max<Signed>(peaks[i], strip[i] & std::numeric_limits<Signed>::max());
    }
  }
  return {static_cast<Bits>(std::ranges::max(peaks))};
}

template <typename Number>
float PackDense(RowJob job) {
  const auto peak = PeakOf<Number>(job);
  if (!peak.finite()) return kNan;
  const float gain = GainFor(peak.Value());
  for (int first = 0; first < job.columns; first += kStrip) {
    const auto strip = StripAt<decltype(Number::bits)>(job, first);
    std::array<uint16_t, kStrip> halves;
    for (int i = 0; i < kStrip; ++i) halves[i] = ToHalf(Number{strip[i]}.Value() * gain);
    const auto words = WordsOf<2 * kDenseWords>(job.tile, job.row, first / kStrip);
    for (int duo = 0; duo < kStrip / 2; ++duo) {
      std::memcpy(words[2 * duo] + job.row % 2 * 4, &halves[2 * duo], 4);
    }
  }
  return 1 / gain;
}

float PackE4m3(RowJob job) {
  constexpr Layout kLayout = LayoutFor<blocks::F8_E4M3>();
  const auto scale_at = [&](int column) {
    return job.patch_scales.empty() ? 1 : job.patch_scales[column / job.patch_columns];
  };
  blocks::Peak bound;
  for (int first = 0; first < job.columns; first += job.patch_columns)
    bound.Add(scale_at(first) * E4m3ToFloat(0x7e));
  if (!bound.finite() || !PeakOf<blocks::F8_E4M3>(job).finite()) return kNan;
  const float gain = GainFor(bound.value());
  const int side = job.row % 2;
  for (int first = 0; first < job.columns; first += kStrip) {
    const auto words = WordsOf<StripeWords(kLayout)>(job.tile, job.row, first / kStrip);
    StripCodes codes;
    std::ranges::copy(StripAt<uint8_t>(job, first), codes.begin());
    PutPlane<8>(codes, 0, words, side * 8);
    PutHalf(scale_at(first) * gain, words[CodeWords(kLayout)] + 2 * side);
  }
  return 1 / gain;
}

template <typename Block>
float Pack(const RowJob& job) {
  if constexpr (std::is_same_v<Block, blocks::F8_E4M3>) {
    return PackE4m3(job);
  } else if constexpr (blocks::Dense<Block>) {
    return PackDense<Block>(job);
  } else {
    return PackBlocks<Block>(job);
  }
}

template <typename Block>
std::span<const std::byte> BookOf() {
  if constexpr (requires { Block::Book(); }) return std::as_bytes(Block::Book());
  return {};
}

struct Packer {
  Layout layout;
  float (*pack)(const RowJob&);
  std::span<const std::byte> (*codebook)();
};

constexpr auto kPackers = []<typename... Blocks>(std::type_identity<std::tuple<Blocks...>>) {
  return std::array{Packer{LayoutFor<Blocks>(), Pack<Blocks>, BookOf<Blocks>}...};
}(std::type_identity<blocks::All>());

const Packer& PackerOf(Format format) { return kPackers[static_cast<size_t>(format)]; }

}  // namespace

Layout LayoutOf(Format format) { return PackerOf(format).layout; }

std::span<const std::byte> CodebookOf(Format format) { return PackerOf(format).codebook(); }

size_t TileBytes(Format format, int columns) {
  constexpr size_t kCacheLine = 128;
  const Layout& layout = PackerOf(format).layout;
  const int units = layout.unit_stripes > 0 ? columns / kStripeColumns / layout.unit_stripes : 0;
  return RoundUp(
      SlabsBytes(layout, columns) + units * UnitScaleBytes(layout) + kTileRows * sizeof(float),
      kCacheLine);
}

void PackRow(const Weight& weight, int source_row, int row, std::span<std::byte> tile) {
  const std::span<const float> scales = weight.ScalesOf(source_row);
  const bool in_patches = scales.size() > 1;
  float scale = PackerOf(weight.format)
                    .pack({.source = &weight.data[source_row * weight.row_bytes()],
                           .columns = weight.columns,
                           .patch_scales = in_patches ? scales : std::span<const float>(),
                           .patch_columns = in_patches ? weight.scales.columns : weight.columns,
                           .row = row,
                           .tile = tile.data()});
  if (scales.size() == 1) scale *= scales[0];
  std::memcpy(&tile.last(kTileRows * sizeof(float))[row * sizeof(float)], &scale, sizeof(scale));
}

}  // namespace isofuse::vulkan
