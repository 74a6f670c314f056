// product -> activation, while the sum is still in a register. With the bias, a whole convolution.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductActivation(Rewriter& rewriter, const Op& anchor) {
  const auto* activate = std::get_if<ops::Activate>(&anchor);
  const ops::Product* product = activate ? rewriter.LoneProduct(activate->x) : nullptr;
  if (!product || product->experts) return {};
  return Match::Extending(rewriter, *product, ops::stage::Activate{activate->activation},
                          activate->out);
}

}  // namespace isofuse::fusion
