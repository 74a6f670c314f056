#include "graph/plan/demand.h"

#include <algorithm>

namespace isofuse {

std::vector<bool> OpsForOutputsOnly(const Graph& graph) {
  std::vector<bool> read_whole(graph.values.size());
  for (const ValueId output : graph.outputs) read_whole[static_cast<size_t>(output)] = true;
  const auto is_needed_whole = [&](ValueId id) {
    return graph.rows(id) != Rows::kTokens || read_whole[static_cast<size_t>(id)];
  };
  std::vector<bool> for_outputs(graph.ops.size());
  for (size_t i = graph.ops.size(); i-- > 0;) {
    const Operands operands = OperandsOf(graph.ops[i]);
    if (graph.rows(Graph::Domain(graph.ops[i])) == Rows::kOutputs) continue;
    for_outputs[i] = std::ranges::none_of(operands.outputs, is_needed_whole);
    if (for_outputs[i]) continue;
    for (const ValueId input : operands.inputs) read_whole[static_cast<size_t>(input)] = true;
  }
  return for_outputs;
}

}  // namespace isofuse
