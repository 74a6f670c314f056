#include "graph/traffic.h"

#include <algorithm>
#include <set>
#include <variant>

namespace isofuse {

size_t WeightBytesRead(const Graph& graph, const Op& op, int tokens, std::optional<int> experts) {
  std::set<WeightId> tables;  // Of which a token reads one row.
  size_t all_experts = 1;
  size_t slots = 1;
  const auto note = [&](const auto& typed) {
    if constexpr (requires { typed.rotation; }) tables.insert(typed.rotation.table);
    if constexpr (requires { typed.table; }) tables.insert(typed.table);
  };
  std::visit(note, op);
  if (const auto* product = std::get_if<ops::Product>(&op)) {
    all_experts = product->parts[0].weights.size();
    if (product->experts) slots = graph.columns(*product->experts);
    for (const ops::Part& part : product->parts) {
      for (const ops::Stage& stage : part.stages) std::visit(note, stage);
    }
  }
  size_t bytes = 0;
  for (const WeightId id : OperandsOf(op).weights) {
    bytes += (tables.contains(id) ? tokens : graph[id].rows) * graph[id].row_bytes();
  }
  return bytes * experts.value_or(std::min(all_experts, slots * tokens)) / all_experts;
}

size_t StateBytesRead(const Graph& graph, const Op& op, int first_position, int tokens) {
  const Operands operands = OperandsOf(op);
  size_t bytes = 0;
  for (const ValueId id : operands.inputs) {
    const Shape& shape = graph[id].shape;
    if (!shape.rows.is_cache()) continue;
    const int window = shape.cache.window;
    const int before = window > 0 ? std::min(first_position, window - 1) : first_position;
    bytes += (shape.rows.fixed > 0 ? shape.rows.fixed : before + tokens) * shape.cached_bytes();
  }
  for (const ValueId id : operands.outputs) {
    if (graph.rows(id) == Rows::kRecurrent) bytes += sizeof(float) * graph.columns(id);
  }
  return bytes;
}

}  // namespace isofuse
