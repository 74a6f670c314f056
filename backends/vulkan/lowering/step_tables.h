// A step as the shaders see it: its rows, outputs, query tiles and pages, one table after another.
#pragma once

#include <compare>
#include <cstddef>

#include "backends/contract/step.h"
#include "backends/vulkan/shaders/interface.h"
#include "graph/plan/plan.h"

namespace isofuse::vulkan {

// All that a step's commands depend on. Steps of one shape replay the same recording.
struct StepShape {
  static StepShape Of(const Step& step);
  static StepShape Largest(const Plan& plan);

  auto operator<=>(const StepShape&) const = default;

  // Offsets in the tables; the rows are at 0.
  size_t tiles_offset() const { return sizeof(TokenRow) * rows; }
  size_t outputs_offset() const { return tiles_offset() + sizeof(QueryTile) * tiles; }
  size_t pages_offset() const { return outputs_offset() + sizeof(OutputRow) * outputs; }
  size_t bytes() const { return pages_offset() + sizeof(PageId) * pages; }

  uint rows = 0;
  uint outputs = 0;
  uint tiles = 0;
  uint pages = 0;  // Rounded up, so that it seldom changes.
  uint spans = 0;  // Of the longest sequence.
  bool draws = false;
  bool fixed_rows = false;
};

// Fixed rows have the tables of one sequence with the pages 0, 1, 2 and so on.
Step FixedRowsAsStep(int rows);

void WriteTables(const Step& step, const StepShape& shape, std::byte* tables);

}  // namespace isofuse::vulkan
