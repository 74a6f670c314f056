#pragma once

#include <cstddef>

#include "backends/cpu/matrix.h"
#include "graph/plan/reductions.h"
#include "graph/weight.h"

namespace isofuse::cpu {

// Up to this many tokens, weights go from the file straight into the sums.
inline constexpr int kStreamedTokens = 2;

// For more, this many rows of one segment are decoded at a time.
inline constexpr int kPanelRows = 64;

// Each segment costs a fold of its lanes, so they are as long as the first-level cache allows.
constexpr int SegmentLength(int depth) {
  return SegmentsOf(depth, /*least_units=*/4).units_per_segment * kProductUnit;
}

constexpr size_t PanelFloats(int depth) { return size_t{kPanelRows} * SegmentLength(depth); }

// Rows of the input are this far apart, with zeros between them. The odd number of cache lines
// keeps neighbouring rows out of each other's cache sets.
constexpr size_t InputStride(int depth) { return RoundUp(depth, 32) + 16; }

// out[token][i] = input[token] . weight[first_row + i]. `panel` is scratch of PanelFloats.
void DotProducts(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                 float* panel);

}  // namespace isofuse::cpu
