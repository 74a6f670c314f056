#include "backends/vulkan/weights/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/vulkan/shaders/interface.h"
#include "backends/vulkan/weights/strips.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

using strips::Strip;

constexpr int kStrip = strips::kColumns;
constexpr int kStripeStrips = kStripeColumns / kStrip;
constexpr int kDenseWords = 16;

constexpr int CodeWords(const Layout& layout) { return 2 * (layout.low_bits + layout.high_bits); }
constexpr int Fields(const Layout& layout) { return layout.groups * (1 + layout.offsets); }

constexpr int StripeWords(const Layout& layout) {
  if (layout.low_bits == 16) return 2 * kDenseWords;
  return CodeWords(layout) + (layout.byte_scales ? CeilDiv(Fields(layout), 2) : Fields(layout));
}

constexpr size_t StripeBytes(const Layout& layout) { return 4 * kTeam * StripeWords(layout); }
constexpr size_t UnitScaleBytes(const Layout& layout) {
  return layout.byte_scales ? 4 * kTilePairs * (1 + layout.offsets) : 0;
}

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

// Rounds to nearest, without branches. What is out of range becomes NaN.
uint16_t ToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float magnitude = std::abs(value);
  // The last bit of 0.5f is worth the smallest subnormal f16.
  const uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + 0.5f) & 0x7ff;
  const auto rebiased = static_cast<int32_t>(bits & 0x7fffffff) - (112 << 23);
  const int32_t normal = std::min((rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13, 0x7e00);
  const uint32_t small = rebiased < 1 << 23 ? ~0u : 0u;
  return (bits >> 16 & 0x8000) | (subnormal & small) | (normal & ~small);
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
void PutPlane(const Strip& strip, int from, LaneWords<kWords> words, int first_word) {
  std::array<uint16_t, 2 * kBits> halves = {};
  for (int field = 0; field < 16 / kBits; ++field) {
    for (int i = 0; i < 2 * kBits; ++i) {
      halves[i] |= (strip.codes[field * 2 * kBits + i] >> from & ((1 << kBits) - 1))
                   << field * kBits;
    }
  }
  for (int word = 0; word < kBits; ++word)
    std::memcpy(words[first_word + word], &halves[2 * word], 4);
}

template <typename Source>
float PackQuantised(Format format, const std::byte* source, int columns, int row, std::byte* tile) {
  constexpr Layout kLayout = Source::kLayout;
  constexpr int kLow = kLayout.low_bits;
  constexpr int kHigh = kLayout.high_bits;
  const int block_strips = Info(format).block_weights / kStrip;
  const int block_bytes = Info(format).block_bytes;
  const int blocks = columns / Info(format).block_weights;
  const auto* bytes = reinterpret_cast<const uint8_t*>(source);

  constexpr float kLargestCode = kLayout.levels[0] != 0 ? 128 : 1 << (kLow + kHigh);
  float bound = 0;
  for (int block = 0; block < blocks; ++block) {
    const Strip strip = Source::Read(bytes + block * block_bytes, 0);
    bound = std::max(bound, std::abs(strip.scale) * kLargestCode + std::abs(strip.offset));
  }
  const float gain = GainFor(bound * (kLayout.byte_scales ? 128 : 1));

  const int side = row % 2;
  std::byte* unit_scales = tile + CeilDiv(columns, kStripeColumns) * StripeBytes(kLayout) +
                           row / 2 * 4 * (1 + kLayout.offsets) + 2 * side;
  for (int block = 0; block < blocks; ++block) {
    for (int index = 0; index < block_strips; ++index) {
      const Strip strip = Source::Read(bytes + block * block_bytes, index);
      const auto words = WordsOf<StripeWords(kLayout)>(tile, row, block * block_strips + index);
      PutPlane<kLow>(strip, 0, words, side * kLow);
      if constexpr (kHigh > 0) PutPlane<kHigh>(strip, kLow, words, 2 * kLow + side * kHigh);
      for (int field = 0; field < Fields(kLayout); ++field) {
        const float half = (field == 0 ? strip.scale : strip.offset) * gain;
        if (!kLayout.byte_scales) {
          PutHalf(half, words[CodeWords(kLayout) + field] + 2 * side);
          continue;
        }
        words[CodeWords(kLayout) + field / 2][2 * side + field % 2] =
            static_cast<std::byte>(strip.bytes[field] + 128);
        if (index == 0 && field <= kLayout.offsets) {
          PutHalf(half, unit_scales + block * UnitScaleBytes(kLayout) + 4 * field);
        }
      }
    }
  }
  return 1 / gain;
}

float FromF32(uint32_t bits) { return std::bit_cast<float>(bits); }
float FromBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Without branches; infinities and NaN become large numbers.
float FromF16(uint16_t bits) {
  const uint32_t moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  return std::bit_cast<float>(moved) * 0x1p112f;
}

template <typename Bits, float (*kValue)(Bits)>
float PackDense(Format /*format*/, const std::byte* source, int columns, int row, std::byte* tile) {
  using Signed = std::make_signed_t<Bits>;
  const auto strip_at = [&](int first) {
    std::array<Bits, kStrip> strip = {};
    if (first + kStrip <= columns) {
      std::memcpy(strip.data(), source + first * sizeof(Bits), sizeof(strip));
    } else {
      std::memcpy(strip.data(), source + first * sizeof(Bits), (columns - first) * sizeof(Bits));
    }
    return strip;
  };
  std::array<Signed, kStrip> peaks = {};  // Magnitudes order as their bits do.
  for (int first = 0; first < columns; first += kStrip) {
    const auto strip = strip_at(first);
    for (int i = 0; i < kStrip; ++i) {
      peaks[i] = std::max<Signed>(peaks[i], strip[i] & std::numeric_limits<Signed>::max());
    }
  }
  const float gain = GainFor(kValue(std::ranges::max(peaks)));
  for (int first = 0; first < columns; first += kStrip) {
    const auto strip = strip_at(first);
    std::array<uint16_t, kStrip> halves;
    for (int i = 0; i < kStrip; ++i) halves[i] = ToHalf(kValue(strip[i]) * gain);
    const auto words = WordsOf<2 * kDenseWords>(tile, row, first / kStrip);
    for (int duo = 0; duo < kStrip / 2; ++duo) {
      std::memcpy(words[2 * duo] + row % 2 * 4, &halves[2 * duo], 4);
    }
  }
  return 1 / gain;
}

struct Packer {
  Format format;
  Layout layout;
  // Returns the row's scale.
  float (*pack)(Format, const std::byte* source, int columns, int row, std::byte* tile);
};

template <typename Source>
constexpr Packer Quantised(Format format) {
  return {format, Source::kLayout, PackQuantised<Source>};
}

constexpr auto kPackers = std::to_array<Packer>({
    {Format::kF32, {}, PackDense<uint32_t, FromF32>},
    {Format::kF16, {}, PackDense<uint16_t, FromF16>},
    {Format::kBF16, {}, PackDense<uint16_t, FromBF16>},
    Quantised<strips::Q8_0>(Format::kQ8_0),
    Quantised<strips::Q4_0>(Format::kQ4_0),
    Quantised<strips::Q4_1>(Format::kQ4_1),
    Quantised<strips::Q5_0>(Format::kQ5_0),
    Quantised<strips::Q5_1>(Format::kQ5_1),
    Quantised<strips::Q2_K>(Format::kQ2_K),
    Quantised<strips::Q3_K>(Format::kQ3_K),
    Quantised<strips::Q4_K>(Format::kQ4_K),
    Quantised<strips::Q5_K>(Format::kQ5_K),
    Quantised<strips::Q6_K>(Format::kQ6_K),
    Quantised<strips::IQ4_NL>(Format::kIQ4_NL),
    Quantised<strips::IQ4_XS>(Format::kIQ4_XS),
    Quantised<strips::MXFP4>(Format::kMXFP4),
});

auto PackerOf(Format format) { return std::ranges::find(kPackers, format, &Packer::format); }

}  // namespace

std::optional<Layout> LayoutOf(Format format) {
  if (PackerOf(format) == kPackers.end()) return std::nullopt;
  return PackerOf(format)->layout;
}

size_t TileBytes(Format format, int columns) {
  constexpr size_t kCacheLine = 128;
  const Layout& layout = PackerOf(format)->layout;
  return RoundUp(CeilDiv(columns, kStripeColumns) * StripeBytes(layout) +
                     columns / kUnit * UnitScaleBytes(layout) + kTileRows * sizeof(float),
                 kCacheLine);
}

void PackRow(Format format, const std::byte* source, int columns, int row,
             std::span<std::byte> tile) {
  const float scale = PackerOf(format)->pack(format, source, columns, row, tile.data());
  std::memcpy(&tile.last(kTileRows * sizeof(float))[row * sizeof(float)], &scale, sizeof(scale));
}

}  // namespace isofuse::vulkan
