#include "graph/ops.h"

#include "absl/strings/str_cat.h"

namespace isofuse {
namespace {

// Sorts an op's fields into Operands: Reads takes values, weights and the structs that hold them.
class OperandList {
 public:
  template <typename... Fields>
  OperandList& Reads(const Fields&... fields) {
    (Read(fields), ...);
    return *this;
  }

  Operands Writes(std::initializer_list<std::optional<ValueId>> values) {
    for (const std::optional<ValueId>& value : values) {
      if (value) operands_.outputs.push_back(*value);
    }
    return std::move(operands_);
  }

 private:
  void Read(ValueId value) { operands_.inputs.push_back(value); }
  void Read(WeightId weight) { operands_.weights.push_back(weight); }
  void Read(const ops::Norm& norm) { Reads(norm.gain, norm.squares); }
  void Read(const ops::ProductInput& input) { Reads(input.x, input.norm); }
  void Read(const ops::Projection& projection) { Reads(projection.weight, projection.bias); }
  void Read(const std::vector<ValueId>& values) {
    for (ValueId value : values) Read(value);
  }
  template <typename T>
  void Read(const std::optional<T>& field) {
    if (field) Read(*field);
  }

  Operands operands_;
};

template <typename... Fields>
OperandList Reads(const Fields&... fields) {
  return OperandList().Reads(fields...);
}

struct ListOperands {
  Operands operator()(const ops::Embed& op) { return Reads(op.table).Writes({op.out, op.squares}); }
  Operands operator()(const ops::Add& op) { return Reads(op.terms).Writes({op.out, op.squares}); }
  Operands operator()(const ops::AddBias& op) { return Reads(op.x, op.bias).Writes({op.out}); }
  Operands operator()(const ops::Multiply& op) { return Reads(op.a, op.b).Writes({op.out}); }
  Operands operator()(const ops::RmsNorm& op) { return Reads(op.x, op.norm).Writes({op.out}); }
  Operands operator()(const ops::Product& op) {
    return Reads(op.input, op.projection, op.residual).Writes({op.out, op.squares});
  }
  Operands operator()(const ops::GatedProduct& op) {
    return Reads(op.input, op.gate, op.up).Writes({op.out});
  }
  Operands operator()(const ops::Rope& op) {
    return Reads(op.x, op.rotation.table).Writes({op.out});
  }
  Operands operator()(const ops::CacheWrite& op) { return Reads(op.x).Writes({op.cache}); }
  Operands operator()(const ops::QkvProduct& op) {
    return Reads(op.input, op.q, op.k, op.v, op.q_norm, op.k_norm, op.rotation.table)
        .Writes({op.queries, op.key_cache, op.value_cache});
  }
  Operands operator()(const ops::AttentionScores& op) {
    return Reads(op.queries, op.key_cache).Writes({op.out});
  }
  Operands operator()(const ops::AttentionValues& op) {
    return Reads(op.weights, op.value_cache).Writes({op.out});
  }
  Operands operator()(const ops::Attention& op) {
    return Reads(op.queries, op.key_cache, op.value_cache).Writes({op.out});
  }
  Operands operator()(const ops::Sample& op) { return Reads(op.logits).Writes({}); }

  // The ops with one operand.
  Operands operator()(const auto& op) { return Reads(op.x).Writes({op.out}); }
};

const char* If(bool present, const char* text) { return present ? text : ""; }

std::string Prefix(const ops::ProductInput& input) {
  return absl::StrCat(If(input.norm.has_value(), "norm+"), If(input.outputs_only, "select+"));
}

std::string Suffix(const std::optional<ValueId>& squares) {
  return If(squares.has_value(), "+squares");
}

struct Name {
  std::string operator()(const ops::Embed& op) { return "embed" + Suffix(op.squares); }
  std::string operator()(const ops::SelectOutputs&) { return "select_outputs"; }
  std::string operator()(const ops::Add& op) { return "add" + Suffix(op.squares); }
  std::string operator()(const ops::AddBias&) { return "add_bias"; }
  std::string operator()(const ops::Multiply&) { return "multiply"; }
  std::string operator()(const ops::Scale&) { return "scale"; }
  std::string operator()(const ops::Silu&) { return "silu"; }
  std::string operator()(const ops::RmsNorm& op) {
    return op.norm.squares ? "rms_norm_from_squares" : "rms_norm";
  }
  std::string operator()(const ops::Product& op) {
    return absl::StrCat(Prefix(op.input), "product", If(op.projection.bias.has_value(), "+bias"),
                        If(op.residual.has_value(), "+residual"), Suffix(op.squares));
  }
  std::string operator()(const ops::GatedProduct& op) { return Prefix(op.input) + "gated_product"; }
  std::string operator()(const ops::Rope&) { return "rope"; }
  std::string operator()(const ops::CacheWrite&) { return "cache_write"; }
  std::string operator()(const ops::QkvProduct& op) {
    return absl::StrCat(Prefix(op.input), "qkv", If(op.q_norm.has_value(), "+head_norm"),
                        "+rope+cache_write");
  }
  std::string operator()(const ops::AttentionScores&) { return "attention_scores"; }
  std::string operator()(const ops::CausalMask&) { return "causal_mask"; }
  std::string operator()(const ops::Softmax&) { return "softmax"; }
  std::string operator()(const ops::AttentionValues&) { return "attention_values"; }
  std::string operator()(const ops::Attention&) { return "attention"; }
  std::string operator()(const ops::Sample&) { return "sample"; }
};

}  // namespace

Operands OperandsOf(const Op& op) { return std::visit(ListOperands(), op); }

std::string NameOf(const Op& op) { return std::visit(Name(), op); }

}  // namespace isofuse
