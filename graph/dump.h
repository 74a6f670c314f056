#pragma once

#include <string>

#include "graph/graph.h"

namespace isofuse {

// One line an op.
std::string ToText(const Graph& graph);

// One Graphviz digraph called `title`.
std::string ToDot(const Graph& graph, const std::string& title);

}  // namespace isofuse
