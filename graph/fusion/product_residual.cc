// product -> add: the residual is added while the sum is still in a register.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductResidual(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::Add>(&anchor);
  if (!add) return {};
  Match match;
  for (int term = 0; term < 2 && match.replacements.empty(); ++term) {
    const ops::Product* product = ProductOfRows(rewriter, add->terms[term]);
    if (!product || product->parts[0].Find<ops::stage::Residual>()) continue;
    match =
        Match::Extending(rewriter, *product, ops::stage::Residual{add->terms[1 - term]}, add->out);
  }
  return match;
}

}  // namespace isofuse::fusion
