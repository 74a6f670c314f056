#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace isofuse::fusion {

// A graph being rewritten, indexed so that rules can walk it in both directions.
class Rewriter {
 public:
  explicit Rewriter(Graph graph);

  // Its values and weights. The ops are in slots until Finish.
  const Graph& graph() const { return graph_; }
  int slots() const { return static_cast<int>(slots_.size()); }
  const Op* op(int slot) const { return slots_[slot] ? &*slots_[slot] : nullptr; }

  // Null for an input.
  const Op* WriterOf(ValueId value) const {
    const std::optional<int>& slot = uses(value).writer;
    return slot ? op(*slot) : nullptr;
  }

  // The op that writes `value`, if it is a T.
  template <typename T>
  const T* Writer(ValueId value) const {
    return std::get_if<T>(WriterOf(value));
  }

  // The product that writes `value`, if it has just one part.
  const ops::Product* LoneProduct(ValueId value) const {
    const auto* product = Writer<ops::Product>(value);
    return product && product->parts.size() == 1 ? product : nullptr;
  }

  template <typename T>
  std::vector<const T*> Readers(ValueId value) const {
    std::vector<const T*> found;
    for (int slot : uses(value).readers) {
      if (const T* reader = std::get_if<T>(op(slot))) found.push_back(reader);
    }
    return found;
  }

  // Whether `value` has one use only, so that it can vanish into a fused op.
  bool IsPrivate(ValueId value) const;

  ValueId AddValue(std::string name, Shape shape, EntryId entry);

  // Puts `replacement` in place of the ops that wrote its outputs, and drops whatever only they
  // needed.
  void Replace(Op replacement);

  Graph Finish() &&;

 private:
  struct Uses {
    std::optional<int> writer;
    std::vector<int> readers;
  };

  const Uses& uses(ValueId value) const { return uses_[static_cast<size_t>(value)]; }
  Uses& uses(ValueId value) { return uses_[static_cast<size_t>(value)]; }
  bool IsOutput(ValueId value) const;
  void Insert(int slot, Op op);
  void Remove(int slot, std::vector<ValueId>& released);
  void EmitAfterItsInputs(int slot);

  Graph graph_;
  std::vector<std::optional<Op>> slots_;
  std::vector<Uses> uses_;
};

}  // namespace isofuse::fusion
