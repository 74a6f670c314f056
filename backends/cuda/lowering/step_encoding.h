// Writes a step as the tables of kernels/step_tables.h, in one block that one copy can send.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/cuda/kernels/step_tables.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

struct EncodedStep {
  StepShape shape;
  size_t bytes = 0;
};

// A shape that needs as much memory as any within the plan's limits.
StepShape LargestShape(const Plan& plan);

int MaxKeySpans(const Plan& plan);
size_t MaxEncodedBytes(const Plan& plan);

EncodedStep EncodeStep(const Step& step, const Plan& plan, std::byte* block);

// Stands in for StepTables::rows in ops on fixed rows, of any number.
std::vector<TokenRow> FixedRowTable(const Graph& graph);

// The tables' places depend on the shape alone.
StepTables TablesIn(const std::byte* block, const StepShape& shape);

}  // namespace isofuse::cuda
