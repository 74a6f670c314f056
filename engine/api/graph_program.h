#pragma once

#include "graph/graph.h"
#include "graph/status.h"
#include "isofuse/graph.h"

namespace isofuse::graph {

// All values of `plain` have fixed rows.
absl::StatusOr<Program> CompileProgram(Graph plain, const CompileOptions& options);

}  // namespace isofuse::graph
