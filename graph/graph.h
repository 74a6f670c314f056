#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ops.h"
#include "graph/weight.h"

namespace isofuse {

// A step decides how many rows a value has.
enum class Rows : uint8_t {
  kTokens,   // One for each token of the step.
  kOutputs,  // One for each token whose logits the step wants.
  kCache,    // One for each position of each sequence, in pages that outlive the step.
};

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

  ValueId AddValue(std::string name, Shape shape) {
    values.push_back({std::move(name), shape});
    return static_cast<ValueId>(values.size() - 1);
  }

  int context = 0;  // Positions are below this.
  std::vector<Value> values;
  std::vector<Weight> weights;
  std::vector<Op> ops;
  std::vector<ValueId> inputs;   // Written by the caller before a step.
  std::vector<ValueId> outputs;  // Readable after a step. A language model has one: its logits.
};

}  // namespace isofuse
