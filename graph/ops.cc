#include "graph/ops.h"

#include <array>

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
  template <typename T>
  void Read(const std::vector<T>& ids) {
    for (T id : ids) Read(id);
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
  Operands operator()(const ops::Add& op) {
    return Reads(op.terms, op.last_norm).Writes({op.out, op.squares});
  }
  Operands operator()(const ops::AddBias& op) { return Reads(op.x, op.bias).Writes({op.out}); }
  Operands operator()(const ops::Multiply& op) { return Reads(op.a, op.b).Writes({op.out}); }
  Operands operator()(const ops::RmsNorm& op) {
    if (!op.addition) return Reads(op.x, op.norm).Writes({op.out});
    return Reads(op.x, op.addition->term, op.norm).Writes({op.out, op.addition->sum});
  }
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
    return Reads(op.queries, op.key_cache, op.value_cache, op.slopes, op.mask).Writes({op.out});
  }
  Operands operator()(const ops::Alibi& op) { return Reads(op.x, op.slopes).Writes({op.out}); }
  Operands operator()(const ops::AddMask& op) { return Reads(op.x, op.mask).Writes({op.out}); }
  Operands operator()(const ops::Sample& op) { return Reads(op.logits).Writes({}); }
  Operands operator()(const ops::Route& op) {
    return Reads(op.logits).Writes({op.experts, op.shares});
  }
  Operands operator()(const ops::ExpertProduct& op) {
    return Reads(op.input, op.weights, op.experts, op.shares, op.residual)
        .Writes({op.out, op.squares});
  }
  Operands operator()(const ops::GatedExperts& op) {
    return Reads(op.input, op.gates, op.ups, op.experts).Writes({op.out});
  }
  Operands operator()(const ops::MixExperts& op) { return Reads(op.x, op.shares).Writes({op.out}); }
  Operands operator()(const ops::LayerNorm& op) {
    if (!op.addition) return Reads(op.x, op.gain, op.bias).Writes({op.out});
    return Reads(op.x, op.addition->term, op.gain, op.bias).Writes({op.out, op.addition->sum});
  }
  Operands operator()(const ops::EmbedPositions& op) { return Reads(op.table).Writes({op.out}); }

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

std::string NameOf(ops::Activation activation) {
  constexpr std::array kNames = {"silu", "gelu", "exact_gelu", "relu"};
  return kNames[static_cast<size_t>(activation)];
}

std::string Suffix(std::optional<ops::Activation> activation) {
  return activation ? "+" + NameOf(*activation) : "";
}

// Most gates are SiLU, which goes without saying.
std::string GateSuffix(ops::Activation activation) {
  return activation == ops::Activation::kSilu ? "" : Suffix(activation);
}

struct Name {
  std::string operator()(const ops::Embed& op) { return "embed" + Suffix(op.squares); }
  std::string operator()(const ops::SelectOutputs&) { return "select_outputs"; }
  std::string operator()(const ops::Add& op) {
    return absl::StrCat(If(op.last_norm.has_value(), "norm+"), "add", Suffix(op.squares));
  }
  std::string operator()(const ops::AddBias&) { return "add_bias"; }
  std::string operator()(const ops::Multiply&) { return "multiply"; }
  std::string operator()(const ops::Scale&) { return "scale"; }
  std::string operator()(const ops::Activate& op) { return NameOf(op.activation); }
  std::string operator()(const ops::RmsNorm& op) {
    if (op.addition) return "add+rms_norm";
    return op.norm.squares ? "rms_norm_from_squares" : "rms_norm";
  }
  std::string operator()(const ops::Product& op) {
    return absl::StrCat(Prefix(op.input), "product", If(op.projection.bias.has_value(), "+bias"),
                        Suffix(op.activation), If(op.residual.has_value(), "+residual"),
                        Suffix(op.squares));
  }
  std::string operator()(const ops::GatedProduct& op) {
    return Prefix(op.input) + "gated_product" + GateSuffix(op.activation);
  }
  std::string operator()(const ops::Rope&) { return "rope"; }
  std::string operator()(const ops::CacheWrite&) { return "cache_write"; }
  std::string operator()(const ops::QkvProduct& op) {
    return absl::StrCat(Prefix(op.input), "qkv", If(op.q_norm.has_value(), "+head_norm"),
                        "+rope+cache_write");
  }
  std::string operator()(const ops::AttentionScores&) { return "attention_scores"; }
  std::string operator()(const ops::CausalMask& op) {
    return op.window > 0 ? "window_mask" : "causal_mask";
  }
  std::string operator()(const ops::Softmax&) { return "softmax"; }
  std::string operator()(const ops::AttentionValues&) { return "attention_values"; }
  std::string operator()(const ops::Attention& op) {
    return absl::StrCat(If(!op.causal, "full_"), "attention", If(op.soft_cap > 0, "+soft_cap"),
                        If(op.slopes.has_value(), "+alibi"), If(op.mask.has_value(), "+mask"),
                        If(op.window > 0, "+window"));
  }
  std::string operator()(const ops::Sample&) { return "sample"; }
  std::string operator()(const ops::Im2col&) { return "im2col"; }
  std::string operator()(const ops::Alibi&) { return "alibi"; }
  std::string operator()(const ops::AddMask&) { return "add_mask"; }
  std::string operator()(const ops::SoftCap&) { return "soft_cap"; }
  std::string operator()(const ops::Route& op) {
    return op.among_chosen ? "route_among_chosen" : "route";
  }
  std::string operator()(const ops::ExpertProduct& op) {
    return absl::StrCat(Prefix(op.input), "expert_product", If(op.shares.has_value(), "+mix"),
                        If(op.residual.has_value(), "+residual"), Suffix(op.squares));
  }
  std::string operator()(const ops::GatedExperts& op) {
    return Prefix(op.input) + "gated_experts" + GateSuffix(op.activation);
  }
  std::string operator()(const ops::MixExperts&) { return "mix_experts"; }
  std::string operator()(const ops::LayerNorm& op) {
    return op.addition ? "add+layer_norm" : "layer_norm";
  }
  std::string operator()(const ops::EmbedPositions&) { return "embed_positions"; }
};

}  // namespace

Operands OperandsOf(const Op& op) { return std::visit(ListOperands(), op); }

std::string NameOf(const Op& op) { return std::visit(Name(), op); }

}  // namespace isofuse
