#include "graph/fusion/rewriter.h"

#include <algorithm>
#include <utility>

namespace isofuse::fusion {

Rewriter::Rewriter(Graph graph)
    : graph_(std::move(graph)), slots_(graph_.ops.size()), uses_(graph_.values.size()) {
  for (int slot = 0; slot < slots(); ++slot) Insert(slot, std::move(graph_.ops[slot]));
  graph_.ops.clear();
}

bool Rewriter::IsOutput(ValueId value) const {
  return std::find(graph_.outputs.begin(), graph_.outputs.end(), value) != graph_.outputs.end();
}

bool Rewriter::IsPrivate(ValueId value) const {
  return uses(value).readers.size() == 1 && !IsOutput(value);
}

ValueId Rewriter::AddValue(std::string name, Shape shape, EntryId entry) {
  uses_.emplace_back();
  return graph_.AddValue(std::move(name), shape, entry);
}

void Rewriter::Insert(int slot, Op op) {
  const Operands operands = OperandsOf(op);
  for (ValueId input : operands.inputs) uses(input).readers.push_back(slot);
  for (ValueId output : operands.outputs) uses(output).writer = slot;
  slots_[slot] = std::move(op);
}

void Rewriter::Remove(int slot, std::vector<ValueId>& released) {
  const Operands operands = OperandsOf(*op(slot));
  for (ValueId input : operands.inputs) std::erase(uses(input).readers, slot);
  for (ValueId output : operands.outputs) uses(output).writer.reset();
  released.insert(released.end(), operands.inputs.begin(), operands.inputs.end());
  slots_[slot].reset();
}

void Rewriter::Replace(Op replacement) {
  std::vector<ValueId> released;
  int first_slot = slots();
  for (ValueId output : OperandsOf(replacement).outputs) {
    if (const std::optional<int> writer = uses(output).writer) {
      first_slot = std::min(first_slot, *writer);
      Remove(*writer, released);
    }
  }
  Insert(first_slot, std::move(replacement));

  const auto unused = [&](ValueId value) {
    return uses(value).readers.empty() && !IsOutput(value);
  };
  while (!released.empty()) {
    const std::optional<int> writer = uses(released.back()).writer;
    released.pop_back();
    if (!writer) continue;
    const std::vector<ValueId> outputs = OperandsOf(*op(*writer)).outputs;
    if (std::all_of(outputs.begin(), outputs.end(), unused)) Remove(*writer, released);
  }
}

void Rewriter::EmitAfterItsInputs(int slot) {
  std::optional<Op> waiting = std::exchange(slots_[slot], std::nullopt);
  if (!waiting) return;
  for (ValueId input : OperandsOf(*waiting).inputs) {
    if (const std::optional<int> writer = uses(input).writer) EmitAfterItsInputs(*writer);
  }
  graph_.ops.push_back(*std::move(waiting));
}

Graph Rewriter::Finish() && {
  for (int slot = 0; slot < slots(); ++slot) EmitAfterItsInputs(slot);
  return std::move(graph_);
}

}  // namespace isofuse::fusion
