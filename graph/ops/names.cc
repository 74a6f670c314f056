#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "graph/ops.h"

namespace isofuse {
namespace {

const char* If(bool present, const char* text) { return present ? text : ""; }

std::string Suffix(const std::optional<ValueId>& squares) {
  return If(squares.has_value(), "+squares");
}

std::string NameOf(ops::Activation activation) {
  constexpr std::array kNames = {"silu",    "gelu",         "exact_gelu",      "relu",
                                 "sigmoid", "clamped_silu", "clamped_plus_one"};
  return kNames[static_cast<size_t>(activation)];
}

struct StageName {
  std::string operator()(const ops::stage::Bias&) { return "bias"; }
  std::string operator()(const ops::stage::Activate& stage) { return NameOf(stage.activation); }
  std::string operator()(const ops::stage::Gate&) { return "gate"; }
  std::string operator()(const ops::stage::HeadNorm&) { return "head_norm"; }
  std::string operator()(const ops::stage::Rotate&) { return "rope"; }
  std::string operator()(const ops::stage::Mix&) { return "mix"; }
  std::string operator()(const ops::stage::Residual&) { return "residual"; }
  std::string operator()(const ops::stage::Squares&) { return "squares"; }
  std::string operator()(const ops::stage::Cache&) { return "cache_write"; }
};

const char* KindOf(const ops::Product& op) {
  if (op.gated()) return op.experts ? "gated_experts" : "gated_product";
  if (op.has_heads()) return "qkv";
  return op.experts ? "expert_product" : op.parts.size() > 1 ? "products" : "product";
}

std::string ProductName(const ops::Product& op) {
  std::string name = absl::StrCat(If(op.input.norm.has_value(), "norm+"),
                                  If(op.input.outputs_only, "select+"), KindOf(op));
  // Each kind of stage is named once. Most gates are SiLU, which goes without saying.
  std::set<std::string> named = {"gate", If(op.gated(), "silu")};
  for (const ops::Part& part : op.parts) {
    for (const ops::Stage& stage : part.stages) {
      const std::string word = std::visit(StageName(), stage);
      if (named.insert(word).second) absl::StrAppend(&name, "+", word);
    }
  }
  return name;
}

struct Name {
  std::string operator()(const ops::Embed& op) { return "embed" + Suffix(op.squares); }
  std::string operator()(const ops::SelectOutputs&) { return "select_outputs"; }
  std::string operator()(const ops::Add& op) {
    return absl::StrCat(If(op.last_norm.has_value(), "norm+"), "add",
                        If(op.factor.has_value(), "+scale"), Suffix(op.squares));
  }
  std::string operator()(const ops::AddBias&) { return "add_bias"; }
  std::string operator()(const ops::Multiply&) { return "multiply"; }
  std::string operator()(const ops::Scale&) { return "scale"; }
  std::string operator()(const ops::Activate& op) { return NameOf(op.activation); }
  std::string operator()(const ops::RmsNorm& op) {
    if (op.addition) return "add+rms_norm";
    if (op.times) return "rms_norm+multiply";
    return op.norm.squares ? "rms_norm_from_squares" : "rms_norm";
  }
  std::string operator()(const ops::Product& op) { return ProductName(op); }
  std::string operator()(const ops::Rope&) { return "rope"; }
  std::string operator()(const ops::CacheWrite&) { return "cache_write"; }
  std::string operator()(const ops::AttentionScores&) { return "attention_scores"; }
  std::string operator()(const ops::CausalMask& op) {
    return op.window > 0 ? "window_mask" : "causal_mask";
  }
  std::string operator()(const ops::Softmax&) { return "softmax"; }
  std::string operator()(const ops::AttentionValues&) { return "attention_values"; }
  std::string operator()(const ops::Attention& op) {
    return absl::StrCat(If(!op.causal, "full_"), "attention", If(op.soft_cap > 0, "+soft_cap"),
                        If(op.slopes.has_value(), "+alibi"), If(op.mask.has_value(), "+mask"),
                        If(op.window > 0, "+window"), If(op.sinks.has_value(), "+sinks"));
  }
  std::string operator()(const ops::Columns&) { return "columns"; }
  std::string operator()(const ops::ExpertRows&) { return "expert_rows"; }
  std::string operator()(const ops::ShortConvolution& op) {
    return op.activate ? "short_convolution+" + NameOf(op.activate->activation)
                       : "short_convolution";
  }
  std::string operator()(const ops::DeltaRule&) { return "delta_rule"; }
  std::string operator()(const ops::Sample&) { return "sample"; }
  std::string operator()(const ops::Im2col&) { return "im2col"; }
  std::string operator()(const ops::Alibi&) { return "alibi"; }
  std::string operator()(const ops::AddMask&) { return "add_mask"; }
  std::string operator()(const ops::SoftCap&) { return "soft_cap"; }
  std::string operator()(const ops::Route& op) {
    return op.among_chosen ? "route_among_chosen" : "route";
  }
  std::string operator()(const ops::MixExperts&) { return "mix_experts"; }
  std::string operator()(const ops::LayerNorm& op) {
    return op.addition ? "add+layer_norm" : "layer_norm";
  }
  std::string operator()(const ops::EmbedPositions&) { return "embed_positions"; }
};

}  // namespace

std::string NameOf(const Op& op) { return std::visit(Name(), op); }

}  // namespace isofuse
