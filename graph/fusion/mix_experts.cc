// expert_product -> mix_experts: the slots are added up without being stored.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseMixExperts(Rewriter& rewriter, const Op& anchor) {
  const auto* mix = std::get_if<ops::MixExperts>(&anchor);
  const auto* product = mix ? rewriter.Writer<ops::ExpertProduct>(mix->x) : nullptr;
  if (!product || product->shares) return {};
  if (rewriter.graph().columns(mix->shares) != rewriter.graph().columns(product->experts)) {
    return Match::Declined("the shares are not one for each slot");
  }
  ops::ExpertProduct fused = *product;
  fused.shares = mix->shares;
  fused.out = mix->out;
  return Match::Absorbing(rewriter, {product->out}, fused);
}

}  // namespace isofuse::fusion
