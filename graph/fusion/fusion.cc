#include "graph/fusion/fusion.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/fusion/rules.h"
#include "graph/verifier.h"

namespace isofuse {
namespace {

struct Rule {
  const char* name;
  fusion::Match (*match)(fusion::Rewriter&, const Op& anchor);
};

// A rule builds on the results of those above it.
constexpr std::array kRules = {
    Rule{"attention", fusion::FuseAttention},
    Rule{"product_bias", fusion::FuseProductBias},
    Rule{"qkv_rope_cache", fusion::FuseQkv},
    Rule{"gated_product", fusion::FuseGatedProduct},
    Rule{"product_activation", fusion::FuseProductActivation},
    Rule{"mix_experts", fusion::FuseMixExperts},
    Rule{"product_residual", fusion::FuseProductResidual},
    Rule{"add_scale", fusion::FuseAddScale},
    Rule{"add_rms_norm", fusion::FuseAddRmsNorm},
    Rule{"add_layer_norm", fusion::FuseAddLayerNorm},
    Rule{"norm_add", fusion::FuseNormAdd},
    Rule{"shared_input", fusion::FuseSharedInput},
    Rule{"norm_product", fusion::FuseNormProduct},
    Rule{"add_lone_norm", fusion::FuseAddLoneNorm},
    Rule{"norm_multiply", fusion::FuseNormMultiply},
};

RuleReport Apply(const Rule& rule, fusion::Rewriter& rewriter, const SupportCheck& supports) {
  RuleReport report{rule.name};
  for (int slot = 0; slot < rewriter.slots(); ++slot) {
    const Op* anchor = rewriter.op(slot);
    if (!anchor) continue;
    fusion::Match match = rule.match(rewriter, *anchor);
    for (const Op& op : match.replacements) {
      if (const absl::Status status = supports(rewriter.graph(), op); !status.ok()) {
        match.declined = std::string(status.message());
      }
    }
    if (!match.declined.empty()) {
      const ValueId result = OperandsOf(*anchor).outputs.front();
      report.declined.push_back({rewriter.graph()[result].name, match.declined});
    } else if (!match.replacements.empty()) {
      for (Op& op : match.replacements) rewriter.Replace(std::move(op));
      ++report.fired;
    }
  }
  return report;
}

bool Contains(std::span<const std::string> names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

}  // namespace

std::vector<std::string> FusionRuleNames() {
  std::vector<std::string> names;
  names.reserve(kRules.size());
  for (const Rule& rule : kRules) names.emplace_back(rule.name);
  return names;
}

absl::StatusOr<FusedGraph> Fuse(Graph graph, const SupportCheck& supports,
                                std::span<const std::string> disabled) {
  const std::vector<std::string> known = FusionRuleNames();
  for (const std::string& name : disabled) {
    if (!Contains(known, name)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no fusion rule '", name, "'; the rules are ", absl::StrJoin(known, ", ")));
    }
  }
  fusion::Rewriter rewriter(std::move(graph));
  FusedGraph fused;
  for (const Rule& rule : kRules) {
    fused.rules.push_back(
        Contains(disabled, rule.name)
            ? RuleReport{rule.name, 0, {{"every value", "the rule is turned off"}}}
            : Apply(rule, rewriter, supports));
  }
  fused.graph = std::move(rewriter).Finish();
  RETURN_IF_ERROR(Verify(fused.graph));
  return fused;
}

}  // namespace isofuse
