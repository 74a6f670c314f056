// product -> add_bias: the bias is added while the sum is still in a register.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductBias(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::AddBias>(&anchor);
  const ops::Product* product = add ? rewriter.LoneProduct(add->x) : nullptr;
  if (!product || product->experts) return {};
  return Match::Extending(rewriter, *product, ops::stage::Bias{add->bias}, add->out);
}

}  // namespace isofuse::fusion
