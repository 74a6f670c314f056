// product -> add: the residual is added while the sum is still in a register.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductResidual(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::Add>(&anchor);
  if (!add) return {};
  Match match;
  for (int term = 0; term < 2 && match.replacements.empty(); ++term) {
    const auto absorb = [&](auto product) {
      if (product.residual) return;
      product.residual = add->terms[1 - term];
      product.out = add->out;
      match = Match::Absorbing(rewriter, {add->terms[term]}, std::move(product));
    };
    if (const auto* product = rewriter.Writer<ops::Product>(add->terms[term])) absorb(*product);
    const auto* experts = rewriter.Writer<ops::ExpertProduct>(add->terms[term]);
    if (experts && experts->shares) absorb(*experts);
  }
  return match;
}

}  // namespace isofuse::fusion
