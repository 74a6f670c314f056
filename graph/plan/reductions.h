// The order of every long sum. It follows from an op's own shape, never from the number of rows,
// threads or multiprocessors: that is what makes a token's bits independent of its company.
//
// A back end chooses the order inside a span or segment, and keeps it the same on all its paths.
#pragma once

#include <algorithm>

#include "graph/arithmetic.h"

namespace isofuse {

// Norms: the op that writes a row also writes one sum of squares for each piece of it.
inline constexpr int kSquaresPiece = 16;

constexpr int SquaresPieces(int columns) { return CeilDiv(columns, kSquaresPiece); }

// Products: the depth is cut into segments. Each is summed from zero, and the segments' sums are
// added left to right. Decoding gives segments to different warps; prefill walks them in turn.
inline constexpr int kProductUnit = 256;  // The longest block of any weight format.
inline constexpr int kMaxProductSegments = 8;

struct ProductSegments {
  int units;              // In the whole depth; the last may be partial.
  int units_per_segment;  // The last segment may have fewer.
  int count;
};

// A back end that never sums segments side by side may ask for longer ones, on all its paths.
constexpr ProductSegments SegmentsOf(int depth, int least_units = 1) {
  const int units = CeilDiv(depth, kProductUnit);
  const int units_per_segment =
      std::max(CeilDiv(units, kMaxProductSegments), std::min(least_units, units));
  return {units, units_per_segment, CeilDiv(units, units_per_segment)};
}

// Attention: keys are cut at absolute positions. Each span takes its pieces left to right and gives
// a (base, sum, values) state from nothing, and the spans are merged left to right. A piece with no
// visible key changes no bit, so a window skips pieces and moves no cut.
inline constexpr int kAttentionPiece = 32;
inline constexpr int kAttentionSpan = 256;

// Positions in a page of the KV cache.
inline constexpr int kPageTokens = kAttentionPiece;

}  // namespace isofuse
