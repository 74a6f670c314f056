#pragma once

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse {

// Checks every op's shapes, and that each value is written once, before it is read.
absl::Status Verify(const Graph& graph);

// The shape of the op's result, unless its sweeps do not fit its input.
absl::StatusOr<Shape> PatchesOf(const Graph& graph, const ops::Im2col& op);

}  // namespace isofuse
