// A step as the shaders see it: its rows for each group of state, then its query tiles, runs,
// outputs and pages, one table after another.
#pragma once

#include <compare>
#include <cstddef>
#include <vector>

#include "backends/common/device_sampling.h"
#include "backends/common/flat_step.h"
#include "backends/vulkan/shaders/interface.h"

namespace isofuse::vulkan {

// All that a step's commands depend on. Steps of one shape replay the same recording.
struct StepShape {
  static StepShape Largest(const Plan& plan);

  bool operator==(const StepShape&) const = default;

  // Offsets in the tables.
  size_t rows_offset(uint group) const { return sizeof(TokenRow) * table_rows * group; }
  size_t tiles_offset() const { return rows_offset(groups); }
  size_t runs_offset() const { return tiles_offset() + sizeof(QueryTile) * tiles; }
  size_t outputs_offset() const { return runs_offset() + sizeof(QueryTile) * runs; }
  size_t pages_offset() const { return outputs_offset() + sizeof(OutputRow) * size.outputs; }
  size_t bytes() const { return pages_offset() + sizeof(PageId) * pages; }

  StepSize size;
  uint groups = 1;
  uint table_rows = 0;  // For each group.
  uint tiles = 0;
  uint runs = 0;
  uint pages = 0;  // Rounded up, so that it seldom changes.
  uint spans = 0;  // Of the longest sequence.
  SamplingShape sampling;
  StepPart part = StepPart::kWhole;
  size_t adjustment_bytes = 0;  // Rounded up likewise.
};

class EncodedStep {
 public:
  EncodedStep(const Step& step, const Plan& plan);

  // For ops on so many fixed rows, whose caches lie in the arena.
  explicit EncodedStep(int fixed_rows);

  const StepShape& shape() const { return shape_; }
  void WriteTo(std::byte* tables) const;

 private:
  void AddRun(uint first_row, uint rows);

  StepShape shape_;
  std::vector<FlatGroup> groups_;
  std::vector<QueryTile> tiles_;
  std::vector<QueryTile> runs_;
  std::vector<OutputRow> outputs_;
};

}  // namespace isofuse::vulkan
