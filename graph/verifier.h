#pragma once

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse {

// Checks every op's shapes, and that each value is written once, before it is read.
absl::Status Verify(const Graph& graph);

}  // namespace isofuse
