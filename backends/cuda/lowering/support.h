#pragma once

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse::cuda {

// Unimplemented, with the reason, for an op that the kernels cannot run.
absl::Status CheckSupport(const Graph& graph, const Op& op);

}  // namespace isofuse::cuda
