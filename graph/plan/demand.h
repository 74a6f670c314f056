#pragma once

#include <vector>

#include "graph/graph.h"

namespace isofuse {

// For each op, whether it runs over tokens and yet only the rows that a step wants logits for are
// ever read. In a language model those are the ops after the last cache write.
std::vector<bool> OpsForOutputsOnly(const Graph& graph);

}  // namespace isofuse
