// Writes a step as the tables of kernels/step_tables.h: for each group, one block that one copy can
// send.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/common/device_sampling.h"
#include "backends/cuda/kernels/step_tables.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

// What the launches of a step depend on. Steps of one shape can replay one CUDA graph.
struct StepShape : StepSize {
  bool operator==(const StepShape&) const = default;

  std::vector<TableShape> groups;
  SamplingShape sampling = {};
  StepPart part = StepPart::kWhole;
};

struct EncodedGroup {
  TableShape shape;
  size_t bytes = 0;
};

// A shape that needs as much memory as any within the plan's limits.
StepShape LargestShape(const Plan& plan);

int MaxKeySpans(const Plan& plan);

// Of one group.
size_t MaxEncodedBytes(const Plan& plan);

EncodedGroup EncodeGroup(const Step& step, const Plan& plan, int group, std::byte* block);

// The tables' places depend on the shape alone.
StepTables TablesIn(const std::byte* block, const TableShape& shape);

}  // namespace isofuse::cuda
