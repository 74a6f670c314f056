#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/ops.h"
#include "graph/weight.h"

namespace isofuse {

// Which rows a value has. A row's position is that of its token, or for fixed rows its index.
struct Rows {
  enum class Kind : uint8_t { kTokens, kOutputs, kFixed, kCache, kRecurrent };

  static const Rows kTokens;     // One for each token of the step.
  static const Rows kOutputs;    // One for each token whose logits the step wants.
  static const Rows kCache;      // One for each position of each sequence.
  static const Rows kRecurrent;  // One for each sequence, which each of its tokens rewrites.

  // Those of an image or of an encoder's states. A step has them for one sequence.
  static constexpr Rows Fixed(int count) { return {Kind::kFixed, count}; }
  static constexpr Rows CacheOf(Rows written) { return {Kind::kCache, written.fixed}; }

  bool operator==(const Rows&) const = default;
  constexpr bool is_cache() const { return kind == Kind::kCache; }

  Kind kind;
  int fixed = 0;  // How many there are, unless steps decide that.
};

inline constexpr Rows Rows::kTokens = {Kind::kTokens};
inline constexpr Rows Rows::kOutputs = {Kind::kOutputs};
inline constexpr Rows Rows::kCache = {Kind::kCache};
inline constexpr Rows Rows::kRecurrent = {Kind::kRecurrent};

// Attention reads the two in different orders, so back ends lay them out differently.
enum class CacheRole : uint8_t { kKeys, kValues };

struct CacheLayout {
  bool operator==(const CacheLayout&) const = default;

  CacheLayout As(CacheRole other) const { return {other, head_size, format, window, lasting}; }

  // The largest magnitude that it can hold.
  float limit() const { return format == Format::kF16 ? 65504.0f : 127 * 65504.0f; }

  CacheRole role = CacheRole::kKeys;
  int head_size = 0;
  Format format = Format::kF16;  // Or Q8_0.
  int window = 0;                // If not 0, a token reaches so many positions, its own the last.
  bool lasting = false;  // Of fixed rows: whether the sequence keeps it, for tokens to read.
};

struct Shape {
  bool operator==(const Shape&) const = default;

  // Whether it belongs to a sequence, and outlives steps.
  bool is_state() const {
    return rows == Rows::kCache || rows == Rows::kRecurrent || cache.lasting;
  }

  // What one position takes in a cache.
  size_t cached_bytes() const { return BytesOf(cache.format, columns); }

  Rows rows = Rows::kTokens;
  int columns = 0;
  CacheLayout cache;  // Caches only.
};

// An index into Graph::entries.
using EntryId = int;

struct Value {
  std::string name;
  Shape shape;
  EntryId entry = 0;
  // An input or a cache of the same shape, if this value is written over it.
  std::optional<ValueId> home = std::nullopt;
};

// Entry points that guess at a language model's next tokens. A step of theirs has one token for
// each sequence, and an output for each token. They keep no state that the main entry point reads.
struct DraftHeads {
  ValueId hidden;  // Of the main entry point: its last hidden states, a row for each output.
  ValueId input;   // The hidden states that chose a step's tokens. It leaves the next ones there.
  // Whether the heads add each token to a cache. If not, they see only the model's, and all their
  // steps have the position of the last token in it.
  bool cache_tokens = false;
  EntryId entry = 0;
  // The same, but faster, as it chooses among the first `common_tokens` only. May equal `entry`.
  EntryId common_entry = 0;
  int common_tokens = 0;
};

// Ops in an order in which they can run. Each value is written by one op, or is an input.
//
// A step runs the ops of one entry point, such as an encoder or a decoder. An entry point has
// either tokens or fixed rows, and hands nothing to another but its sequences' state.
struct Graph {
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  const Weight& operator[](WeightId id) const { return weights[static_cast<size_t>(id)]; }
  int columns(ValueId id) const { return (*this)[id].shape.columns; }
  Rows rows(ValueId id) const { return (*this)[id].shape.rows; }
  const CacheLayout& cache(ValueId id) const { return (*this)[id].shape.cache; }

  // The value that owns the memory of `id`.
  ValueId HomeOf(ValueId id) const { return (*this)[id].home.value_or(id); }

  // Whether a value or an op belongs to the entry points of the draft heads.
  bool Guesses(ValueId id) const { return heads && (*this)[id].entry != 0; }
  bool Guesses(const Op& op) const { return Guesses(Domain(op)); }

  // The positions of a value's rows are below this.
  int positions(ValueId id) const { return rows(id).fixed > 0 ? rows(id).fixed : context; }

  int head_size(const ops::Rotation& rotation) const {
    return (*this)[rotation.table].columns + 2 * rotation.repeats;
  }

  // The size of the heads on which a product's stages work, or 0 if none does.
  int head_size(const ops::Product& op) const {
    for (const ops::Part& part : op.parts) {
      if (const auto* stage = part.Find<ops::stage::Cache>()) return cache(stage->cache).head_size;
      if (const auto* stage = part.Find<ops::stage::Rotate>()) return head_size(stage->rotation);
      if (const auto* stage = part.Find<ops::stage::HeadNorm>())
        return (*this)[stage->norm.gain].columns;
    }
    return 0;
  }

  // The value whose rows an op runs over.
  static ValueId Domain(const Op& op) {
    const Operands operands = OperandsOf(op);
    return operands.outputs.empty() ? operands.inputs[0] : operands.outputs[0];
  }

  ValueId AddValue(std::string name, Shape shape, EntryId entry = 0) {
    values.push_back({std::move(name), shape, entry});
    return static_cast<ValueId>(values.size() - 1);
  }

  int context = 0;  // The positions of tokens are below this.
  // If so, a run is a whole sequence, and attention treats each of its tokens as if it were the
  // last.
  bool bidirectional = false;
  std::vector<std::string> entries = {"main"};
  std::vector<Value> values;
  std::vector<Weight> weights;
  std::vector<Op> ops;
  std::vector<ValueId> inputs;   // Written by the caller before a step.
  std::vector<ValueId> outputs;  // Readable after a step. A language model's first is its logits.
  std::optional<DraftHeads> heads;
};

}  // namespace isofuse
