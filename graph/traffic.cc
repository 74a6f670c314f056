#include "graph/traffic.h"

#include <algorithm>
#include <variant>

namespace isofuse {

size_t WeightBytesRead(const Graph& graph, const Op& op, int tokens) {
  std::optional<WeightId> table;
  size_t experts = 1;
  size_t slots = 1;
  const auto note = [&](const auto& typed) {
    if constexpr (requires { typed.rotation; }) table = typed.rotation.table;
    if constexpr (requires { typed.table; }) table = typed.table;
    if constexpr (requires { typed.input, typed.experts; }) slots = graph.columns(typed.experts);
    if constexpr (requires { typed.weights.size(); }) experts = typed.weights.size();
    if constexpr (requires { typed.gates; }) experts = typed.gates.size();
  };
  std::visit(note, op);
  size_t bytes = 0;
  for (const WeightId id : OperandsOf(op).weights) {
    bytes += (id == table ? tokens : graph[id].rows) * graph[id].row_bytes();
  }
  return bytes * std::min(experts, slots * tokens) / experts;
}

size_t CacheBytesRead(const Graph& graph, const Op& op, int first_position, int tokens) {
  const auto* attention = std::get_if<ops::Attention>(&op);
  const int before = attention && attention->window > 0
                         ? std::min(first_position, attention->window - 1)
                         : first_position;
  size_t bytes = 0;
  for (const ValueId id : OperandsOf(op).inputs) {
    const Shape& shape = graph[id].shape;
    if (!shape.rows.is_cache()) continue;
    bytes += (shape.rows.fixed > 0 ? shape.rows.fixed : before + tokens) * shape.cached_bytes();
  }
  return bytes;
}

}  // namespace isofuse
