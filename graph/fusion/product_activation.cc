// product -> activation, while the sum is still in a register. With the bias, a whole convolution.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductActivation(Rewriter& rewriter, const Op& anchor) {
  const auto* activate = std::get_if<ops::Activate>(&anchor);
  const auto* product = activate ? rewriter.Writer<ops::Product>(activate->x) : nullptr;
  if (!product) return {};
  if (product->activation) return Match::Declined("the product already has an activation");

  ops::Product fused = *product;
  fused.activation = activate->activation;
  fused.out = activate->out;
  return Match::Absorbing(rewriter, {product->out}, fused);
}

}  // namespace isofuse::fusion
