// product -> add: the residual is added while the sum is still in a register.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductResidual(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::Add>(&anchor);
  if (!add) return {};
  Match match;
  for (int term = 0; term < 2 && match.replacements.empty(); ++term) {
    const auto* product = rewriter.Writer<ops::Product>(add->terms[term]);
    if (!product || product->residual) continue;
    ops::Product fused = *product;
    fused.residual = add->terms[1 - term];
    fused.out = add->out;
    match = Match::Absorbing(rewriter, {product->out}, fused);
  }
  return match;
}

}  // namespace isofuse::fusion
