// The packed layout (packing.h) that follows from a format's description, and its sizes.
#pragma once

#include <bit>
#include <type_traits>

#include "backends/vulkan/shaders/interface.h"
#include "backends/vulkan/weights/packing.h"
#include "graph/arithmetic.h"
#include "graph/formats/blocks.h"

namespace isofuse::vulkan {

inline constexpr int kStrip = 32;  // A lane's columns in a stripe.
inline constexpr int kStripeStrips = kStripeColumns / kStrip;
inline constexpr int kDenseWords = 16;

constexpr Layout LayoutFor(const blocks::Traits& traits) {
  Layout layout = {.low_bits = static_cast<uint32_t>(traits.bits),
                   .zero = static_cast<uint32_t>(traits.zero),
                   .offsets = traits.offsets,
                   .run = static_cast<uint32_t>(traits.run),
                   .signs = traits.signs};
  if (traits.scale_columns >= kStripeColumns) {
    layout.unit_stripes = traits.scale_columns / kStripeColumns;
    layout.groups = traits.field_columns > 0 ? kStrip / traits.field_columns : 0;
  } else {
    layout.groups = CeilDiv(kStrip, traits.scale_columns);
  }
  if (traits.run > 0) return layout;

  layout.low_bits = std::bit_floor(layout.low_bits);
  layout.high_bits = traits.bits - layout.low_bits;
  layout.byte_scales = traits.field_columns > 0;
  if (layout.byte_scales && layout.offsets) layout.zero = 1 << (traits.bits - 1);
  if (traits.levels != Levels{}) {
    layout.zero = 128;
    for (int i = 0; i < 16; ++i)
      layout.levels[i / 4] |= static_cast<uint32_t>(traits.levels[i] + 128) << i % 4 * 8;
  }
  return layout;
}

template <typename Block>
constexpr Layout LayoutFor() {
  if constexpr (std::is_same_v<Block, blocks::F8_E4M3>) {
    return {.low_bits = 8, .floats = 1};
  } else if constexpr (blocks::Dense<Block>) {
    return {};
  } else {
    return LayoutFor(Block::kTraits);
  }
}

constexpr int CodeWords(const Layout& layout) { return 2 * (layout.low_bits + layout.high_bits); }
constexpr int Fields(const Layout& layout) { return layout.groups * (1 + layout.offsets); }

constexpr int StripeWords(const Layout& layout) {
  if (layout.low_bits == 16) return 2 * kDenseWords;
  if (layout.run > 0) {
    const int bits = kStrip / layout.run * layout.low_bits + kStrip * layout.signs;
    return CeilDiv(bits + 4 * Fields(layout), 16);
  }
  return CodeWords(layout) + (layout.byte_scales ? CeilDiv(Fields(layout), 2) : Fields(layout));
}

// Of a tile's slabs, and of the scales of one of its units.
constexpr size_t SlabsBytes(const Layout& layout, int columns) {
  return size_t{4} * kTeam * StripeWords(layout) * CeilDiv(columns, kStripeColumns);
}
constexpr size_t UnitScaleBytes(const Layout& layout) {
  return size_t{4} * kTilePairs * (1 + layout.offsets);
}

}  // namespace isofuse::vulkan
