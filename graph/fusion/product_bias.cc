// product -> add_bias: the bias is added while the sum is still in a register.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductBias(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::AddBias>(&anchor);
  const auto* product = add ? rewriter.Writer<ops::Product>(add->x) : nullptr;
  if (!product) return {};
  if (product->projection.bias) return Match::Declined("the product already has a bias");

  ops::Product fused = *product;
  fused.projection.bias = add->bias;
  fused.out = add->out;
  return Match::Absorbing(rewriter, {product->out}, fused);
}

}  // namespace isofuse::fusion
