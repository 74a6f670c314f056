// Weights as the portable shaders read them, with every number exactly as its file has it.
//
// A matrix is stored as tiles of 16 rows, and a thread reads one row. A row is a list of words: the
// codes of one strip after another, then its scales, then its fields. A strip is an eighth of a
// unit of the arithmetic, so 32 columns of a block format or 8 of a dense one. The rows' words are
// interleaved, four at a time as far as a strip has them, and the tile ends in an f32 for each row.
//
// A strip's codes are a plane of low bits and one of high bits. In a plane of b bits, columns 4 j
// to 4 j + 3 are in the four bytes of word j % b, at bit j / b * b. With a codebook they are a
// string of indices instead, and then a word of signs. The codebook lies just before the first
// tile.
//
// Scales and fields are those of graph/formats/blocks.h, each followed by the offset's if there is
// one. A field is a signed byte.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/vulkan/shaders/interface.h"
#include "graph/weight.h"

namespace isofuse::vulkan {

// All that shaders/portable/strips.glsl knows of a format.
struct StripLayout {
  auto operator<=>(const StripLayout&) const = default;

  constexpr bool dense() const { return number != kCodes; }
  constexpr int unit_columns() const { return dense() ? kDenseUnit : kUnit; }

  uint32_t number = kCodes;
  uint32_t low_bits = 0;
  uint32_t high_bits = 0;
  uint32_t zero = 0;
  std::array<uint32_t, 4> levels = {};  // If set, the signed byte that each code stands for.
  uint32_t run = 0;                     // If set, a code is an index of so many weights.
  uint32_t signs = 0;                   // Whether those have signs of their own.
  uint32_t offsets = 0;
  uint32_t scale_number = kHalf;
  uint32_t unit_scales = 0;  // How many a unit has.
  uint32_t unit_fields = 0;
  uint32_t code_words = 0;  // In a strip.
};

StripLayout StripLayoutOf(Format format);

size_t StripTileBytes(Format format, int columns);

// Packs a row of `weight` as row `row` of a tile that started as zeros.
void PackStrips(const Weight& weight, int source_row, int row, std::span<std::byte> tile);

}  // namespace isofuse::vulkan
