// Weights as the shaders read them.
//
// A matrix is stored as tiles of 16 rows, and a tile as stripes of 128 columns. In a stripe, lane
// 4 g + t of a team owns columns 32 t to 32 t + 31 of rows 2 g and 2 g + 1, its "top" and "bottom",
// and multiplies four of them in each of 8 steps. A stripe is one slab, or two if it is dense.
//
// A lane's words in a slab are: the low bits of the top's codes, of the bottom's, the high bits of
// each, and the fields that scale them. Words are interleaved over the lanes, four at a time, so
// that a team reads whole cache lines. In a plane of b bits, columns 2 j and 2 j + 1 are in the two
// halves of word j % b, at bit j / b * b. The f16 scales of each 256 columns follow the last slab,
// and the tile ends in an f32 for each row.
//
// Codes are kept exactly. Each row is multiplied by a power of two that puts its largest weight
// near the top of f16's range, so that no scale that matters is subnormal; its f32 undoes that.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "graph/formats.h"

namespace isofuse::vulkan {

// All that shaders/decoder.glsl knows of a format. A weight is (code - zero) * scale, or in a
// format with offsets code * scale + offset, which the decoder evaluates around `zero`.
struct Layout {
  auto operator<=>(const Layout&) const = default;

  uint32_t low_bits = 16;  // 16 is dense f16, with no fields.
  uint32_t high_bits = 0;
  uint32_t zero = 0;
  uint32_t groups = 1;       // With fields of their own, in 32 columns.
  uint32_t offsets = 0;      // Whether a group has one.
  uint32_t byte_scales = 0;  // Whether a field is a signed byte times the unit's f16, or an f16.
  std::array<uint32_t, 4> levels = {};  // If set, the byte that each code stands for.
};

// Empty for a format that has no packed form.
std::optional<Layout> LayoutOf(Format format);

size_t TileBytes(Format format, int columns);

// Packs `source` as row `row` of a tile that started as zeros.
void PackRow(Format format, const std::byte* source, int columns, int row,
             std::span<std::byte> tile);

}  // namespace isofuse::vulkan
