// Weights as the shaders with f16 matrices read them.
//
// A matrix is stored as tiles of 16 rows, and a tile as stripes of 128 columns. In a stripe, lane
// 4 g + t of a team owns columns 32 t to 32 t + 31 of rows 2 g and 2 g + 1, its "top" and "bottom",
// and multiplies four of them in each of 8 steps. A stripe is one slab, or two if it is dense.
//
// A lane's words in a slab are: the low bits of the top's codes, of the bottom's, the high bits of
// each, and the fields that scale them. Words are interleaved over the lanes, four at a time, so
// that a team reads whole cache lines. In a plane of b bits, columns 2 j and 2 j + 1 are in the two
// halves of word j % b, at bit j / b * b. The f16 scales that whole stripes share follow the last
// slab, and the tile ends in an f32 for each row.
//
// With a codebook, a row's 32 columns are one string of bits instead: indices, signs, and a nibble
// for each field. The top's is in the low halves of the lane's words. The codebook, a signed byte
// for each weight of each entry, lies just before the matrix's first tile.
//
// Codes are kept exactly. Each row is multiplied by a power of two that puts its largest weight
// near the top of f16's range, so that no scale that matters is subnormal; its f32 undoes that.
// That f32 is NaN if a weight of the row is not finite.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/weight.h"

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
  uint32_t unit_stripes = 0;            // That share an f16 scale, if any do.
  uint32_t run = 0;                     // If set, a code is an index of so many weights.
  uint32_t signs = 0;                   // Whether those have signs of their own.
  uint32_t floats = 0;                  // Whether codes are E4M3 numbers.
};

Layout LayoutOf(Format format);

// Empty for most formats.
std::span<const std::byte> CodebookOf(Format format);

size_t TileBytes(Format format, int columns);

// Packs a row of `weight` as row `row` of a tile that started as zeros.
void PackRow(const Weight& weight, int source_row, int row, std::span<std::byte> tile);

}  // namespace isofuse::vulkan
