// expert_product -> mix_experts: the slots are added up without being stored. The product of
// a shared expert, which no route chooses, is one slot.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseMixExperts(Rewriter& rewriter, const Op& anchor) {
  const auto* mix = std::get_if<ops::MixExperts>(&anchor);
  const ops::Product* product = mix ? rewriter.LoneProduct(mix->x) : nullptr;
  if (!product || product->parts[0].Find<ops::stage::Mix>()) return {};
  const Graph& graph = rewriter.graph();
  if (graph.columns(mix->shares) != (product->experts ? graph.columns(*product->experts) : 1)) {
    return Match::Declined("the shares are not one for each slot");
  }
  return Match::Extending(rewriter, *product, ops::stage::Mix{mix->shares}, mix->out);
}

}  // namespace isofuse::fusion
