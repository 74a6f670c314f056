// A step as kernels see it. The host writes these tables before the step's first kernel starts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/flat_step.h"
#include "graph/plan/reductions.h"

namespace isofuse::cuda {

inline constexpr int kSpanPieces = kAttentionSpan / kAttentionPiece;

// The most that a step gives to the split attention kernel, which needs scratch for each, unless
// the cache is larger than one context.
inline constexpr int kMaxKeySpans = 4096;

struct OutputRow {
  Sampling sampling;
  int row;
  int position;
  TokenId forced;  // Negative to sample.
  int alternatives;
};

// One span of one row's keys, for the split attention kernel. A row's spans are consecutive,
// from the first that its group's window reaches.
struct alignas(16) KeySpan {
  int row;
  int keys;       // From the span's first up to the row's own, which may lie in a later span.
  int16_t alone;  // Whether the row has no other.
  int16_t settled_pieces;  // Its first ones, which this step does not write.
  int first_key;
  PageId pages[kSpanPieces];
};

struct alignas(8) RowSpans {
  int first;
  int count;  // 0 for a row in a tile.
};

// Consecutive rows of one sequence: for the tiled attention kernel or, in a checkpointed group, a
// whole run.
struct alignas(16) QueryTile {
  static constexpr int kMaxRows = 128;

  int first_row;
  int rows;
  int first_position;
  int first_page;
};

// The sizes of one group's tables.
struct TableShape {
  bool operator==(const TableShape&) const = default;

  int rows = 0;
  int outputs = 0;
  int tiles = 0;
  bool has_spans = false;
  bool has_long_rows = false;  // Of several spans.
  bool has_long_runs = false;  // Of several rows.
};

// Those of one group. Tokens, positions and outputs are the same in all.
struct StepTables {
  const int* span_count;
  const TokenRow* rows;
  const RowSpans* row_spans;
  const OutputRow* outputs;
  const QueryTile* tiles;
  const KeySpan* spans;
  const PageId* pages;
  uint32_t* faults;  // A flag for each row, in the host's memory.
};

}  // namespace isofuse::cuda
