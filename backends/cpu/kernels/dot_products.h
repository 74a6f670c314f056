// The inner loops of every product. One thread does a call, reading the weights where they lie.
//
// Weights are decoded to their exact f32 values. Within a segment (graph/plan/reductions.h), column
// k goes by one fused multiply-add into lane k % 16, in rising order, and the lanes are folded as
// in lanes-inl.h. The segments' sums are added left to right. streams.cc does that for a few tokens
// and panels.cc for more.
#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/kernels/matrix.h"
#include "graph/plan/reductions.h"
#include "graph/weight.h"

namespace isofuse::cpu {

// Rows of floats are decoded in blocks of this many too, the last of them padded with zeros.
inline constexpr int kShortestBlock = 32;

// Panels decode this many rows of one segment at a time.
inline constexpr int kPanelRows = 64;

enum class Method { kStream, kPanels };

// Streams take only whole blocks, and are the faster for up to five tokens.
constexpr Method MethodFor(int tokens, int depth) {
  return tokens <= 5 && depth % kShortestBlock == 0 ? Method::kStream : Method::kPanels;
}

// Each segment costs a fold of its lanes, so they are long.
constexpr int SegmentLength(int depth) {
  return SegmentsOf(depth, /*least_units=*/4).units_per_segment * kProductUnit;
}

// With room for a spare column after each of the sixteen lanes.
constexpr size_t PanelFloats(int depth) { return size_t{kPanelRows} * (SegmentLength(depth) + 16); }

// Rows of the input are this far apart. The odd number of cache lines keeps neighbouring rows out
// of each other's cache sets.
constexpr size_t InputStride(int depth) { return RoundUp(depth, kShortestBlock) + 16; }

// Puts a row of the input, in place, into the order in which `method` reads it.
void ArrangeInput(Method method, std::span<float> row, float* panel);

// out[token][i] = input[token] . weight[first_row + i]. `panel` is scratch of PanelFloats.
void DotProducts(Method method, const Matrix& input, const Weight& weight, int first_row,
                 const Matrix& out, float* panel);

}  // namespace isofuse::cpu
