// What an op has to read besides activations: the yardstick for its speed.
#pragma once

#include <cstddef>

#include "graph/graph.h"

namespace isofuse {

// In a step of `tokens`: a row of a table for each, and no more experts than they can choose.
size_t WeightBytesRead(const Graph& graph, const Op& op, int tokens);

// For `tokens` of one sequence, from `first_position` on.
size_t CacheBytesRead(const Graph& graph, const Op& op, int first_position, int tokens);

}  // namespace isofuse
