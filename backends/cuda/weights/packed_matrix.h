// Weights as the tensor cores want them.
//
// A matrix is stored as tiles of 16 rows, and a tile as units of kProductUnit columns. In a unit,
// lane 4 g + t of a warp owns columns 64 t to 64 t + 63 of one pair of rows, its "top" and
// "bottom", and multiplies four of them in each of 16 steps. Pair p of the matrix is the g = p % 8
// of tile p / 8. Rows that meet in an epilogue, such as a gate and its partner, form a pair.
#pragma once

#include <cstddef>

#include "backends/cuda/driver/launch.h"
#include "graph/formats.h"
#include "graph/plan/reductions.h"

namespace isofuse::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kTilePairs = kTileRows / 2;
inline constexpr int kUnitSteps = kProductUnit / 16;
static_assert(kTileRows == kSquaresPiece);

// A row's result is scale * (its packed weights . input) + bias.
struct alignas(16) PairAffine {
  float scale[2];
  float bias[2];
};

// The first member of pair `pair`, when each member is `stride` before its partner.
constexpr int FirstOfPair(int pair, int stride) {
  return pair / stride * 2 * stride + pair % stride;
}

// A unit is fetched in one or more slabs.
struct SlabShape {
  int bytes;
  int per_unit;
};

SlabShape SlabOf(Format format);

struct PackedMatrix {
  constexpr int tiles() const { return CeilDiv(rows, pair_stride == 0 ? kTilePairs : kTileRows); }
  constexpr int units() const { return CeilDiv(columns, kProductUnit); }
  constexpr size_t tile_bytes() const {
    return static_cast<size_t>(units()) * slab.per_unit * slab.bytes;
  }
  constexpr size_t bytes() const { return tiles() * tile_bytes(); }

  std::byte* slabs;
  PairAffine* affine;  // One for each pair of each tile.
  Format format;
  SlabShape slab;
  int rows;
  int columns;
  // Bottom rows are this far below their top rows; kTilePairs leaves rows in their order. With 0,
  // top and bottom are the same row of two matrices.
  int pair_stride;
};

// Packs some tiles from file rows that are in device memory.
struct PackParams {
  PackedMatrix matrix;
  int first_tile;
  int first_row;             // The row at which `rows` start.
  const std::byte* rows[2];  // For tops and for bottoms.
  size_t row_bytes;
  const float* bias[2];  // Null, or whole vectors.
};

Launch PackTiles(const PackParams& params, int tiles);

}  // namespace isofuse::cuda
