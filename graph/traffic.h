// What an op has to read besides activations: the yardstick for its speed.
#pragma once

#include <cstddef>

#include "graph/graph.h"

namespace isofuse {

// In a step of `tokens`: a row of a table for each. `experts` are those that it uses; by default,
// as many as its tokens can choose.
size_t WeightBytesRead(const Graph& graph, const Op& op, int tokens,
                       std::optional<int> experts = {});

// For `tokens` of one sequence, from `first_position` on.
size_t StateBytesRead(const Graph& graph, const Op& op, int first_position, int tokens);

}  // namespace isofuse
