// Weights as the tensor cores want them.
//
// A matrix is stored as tiles of 16 rows, and a tile as units of kProductUnit columns. In a unit,
// lane 4 g + t of a warp owns columns 64 t to 64 t + 63 of one pair of rows, its "top" and
// "bottom", and multiplies four of them in each of 16 steps. Pair p of the matrix is the g = p % 8
// of tile p / 8. Rows that meet in an epilogue, such as a gate and its partner, form a pair.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cuda/driver/launch.h"
#include "graph/formats.h"
#include "graph/plan/reductions.h"

namespace isofuse::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kTilePairs = kTileRows / 2;
inline constexpr int kUnitSteps = kProductUnit / 16;
static_assert(kTileRows == kSquaresPiece);

// The first member of pair `pair`, when each member is `stride` before its partner.
constexpr int FirstOfPair(int pair, int stride) {
  return pair / stride * 2 * stride + pair % stride;
}

// Columns that a lane owns in a unit. A last unit of 64 or 128 is spread over all lanes, so that it
// needs only its first steps.
constexpr int LaneColumnsIn(int unit, int depth) {
  const int left = depth - unit * kProductUnit;
  return (left == kProductUnit / 4 || left == kProductUnit / 2 ? left : kProductUnit) / 4;
}

// A unit is fetched in one or more slabs.
struct SlabShape {
  int bytes;
  int per_unit;
  int codebook_bytes;  // Of shared memory that a kernel must leave to StageCodebook.
  // Of the codes for each of a lane's columns, if they end the slab in that order. Then a tile ends
  // with its last column, and kernels multiply whatever follows it by zeros.
  int column_bytes;
};

SlabShape SlabOf(Format format);

// Empty for most formats.
std::vector<uint32_t> CodebookOf(Format format);

struct PackedMatrix {
  constexpr int tiles() const { return CeilDiv(rows, pair_stride == 0 ? kTilePairs : kTileRows); }
  constexpr int units() const { return CeilDiv(columns, kProductUnit); }
  constexpr size_t tile_bytes() const {
    const int unused_columns = kProductUnit / 4 - LaneColumnsIn(units() - 1, columns);
    return static_cast<size_t>(units()) * slab.per_unit * slab.bytes -
           unused_columns * slab.column_bytes;
  }
  constexpr size_t bytes() const { return tiles() * tile_bytes(); }

  std::byte* slabs;
  // For each pair of each tile. A row's result is scale * (its packed weights . input) + bias, and
  // its scale is NaN if one of its weights is not finite.
  float2* scales;
  float2* biases;  // Null if there are none.
  const uint4* codebook;
  Format format;
  SlabShape slab;
  int rows;
  int columns;
  // Bottom rows are this far below their top rows; kTilePairs leaves rows in their order. With 0,
  // top and bottom are the same row of two matrices.
  int pair_stride;
  // If not null, where each expert's tiles are, in place of `slabs`. The kernel before the product
  // writes this and the tiles, so neither may be read before the inputs are awaited.
  const std::byte* const* expert_slabs;
};

// Rows of a Weight, in device memory.
struct FileRows {
  const std::byte* data;
  const float* scales;  // Weight::ScalesOf each row.
  int scales_in_row;
  int scale_columns;
  const float* bias;  // Null, or the whole vector.
};

// Packs some tiles.
struct PackParams {
  PackedMatrix matrix;
  int first_tile;
  int first_row;      // The row at which `sides` start.
  FileRows sides[2];  // For tops and for bottoms.
  size_t row_bytes;
  std::byte* packed;  // Where the first tile's slabs go.
};

Launch PackTiles(const PackParams& params, int tiles);

}  // namespace isofuse::cuda
