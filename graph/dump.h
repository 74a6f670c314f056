#pragma once

#include <string>

#include "graph/graph.h"

namespace isofuse {

std::string ToText(const Shape& shape);
std::string ToText(const Weight& weight);

// One line an op.
std::string ToText(const Graph& graph);

// One Graphviz digraph called `title`.
std::string ToDot(const Graph& graph, const std::string& title);

}  // namespace isofuse
