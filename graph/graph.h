#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ops.h"
#include "graph/weight.h"

namespace isofuse {

// Which rows a value has. A row's position is that of its token, or for fixed rows its index.
struct Rows {
  enum class Kind : uint8_t { kTokens, kOutputs, kFixed, kCache };

  static const Rows kTokens;   // One for each token of the step.
  static const Rows kOutputs;  // One for each token whose logits the step wants.
  static const Rows kCache;  // One for each position of each sequence, in pages that outlive steps.

  // Those of an image or of an encoder's states. Only a step that asks computes them.
  static constexpr Rows Fixed(int count) { return {Kind::kFixed, count}; }

  // A cache of fixed rows has pages of its own, which all sequences see in all later steps.
  static constexpr Rows CacheOf(Rows written) { return {Kind::kCache, written.fixed}; }

  bool operator==(const Rows&) const = default;
  constexpr bool is_cache() const { return kind == Kind::kCache; }

  Kind kind;
  int fixed = 0;  // How many there are, unless steps decide that.
};

inline constexpr Rows Rows::kTokens = {Kind::kTokens};
inline constexpr Rows Rows::kOutputs = {Kind::kOutputs};
inline constexpr Rows Rows::kCache = {Kind::kCache};

struct Shape {
  bool operator==(const Shape&) const = default;

  // What one position takes in a cache.
  size_t cached_bytes() const { return BytesOf(cache_format, columns); }

  Rows rows = Rows::kTokens;
  int columns = 0;
  int head_size = 0;                   // Caches only.
  Format cache_format = Format::kF16;  // Or Q8_0.
};

struct Value {
  std::string name;
  Shape shape;
};

// Ops in an order in which they can run. Each value is written by one op, or is an input.
struct Graph {
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  const Weight& operator[](WeightId id) const { return weights[static_cast<size_t>(id)]; }
  int columns(ValueId id) const { return (*this)[id].shape.columns; }
  Rows rows(ValueId id) const { return (*this)[id].shape.rows; }

  // The positions of a value's rows are below this.
  int positions(ValueId id) const { return rows(id).fixed > 0 ? rows(id).fixed : context; }

  // The value whose rows an op runs over.
  static ValueId Domain(const Op& op) {
    const Operands operands = OperandsOf(op);
    return operands.outputs.empty() ? operands.inputs[0] : operands.outputs[0];
  }

  ValueId AddValue(std::string name, Shape shape) {
    values.push_back({std::move(name), shape});
    return static_cast<ValueId>(values.size() - 1);
  }

  int context = 0;  // The positions of tokens are below this.
  std::vector<Value> values;
  std::vector<Weight> weights;
  std::vector<Op> ops;
  std::vector<ValueId> inputs;   // Written by the caller before a step.
  std::vector<ValueId> outputs;  // Readable after a step. A language model has one: its logits.
};

}  // namespace isofuse
