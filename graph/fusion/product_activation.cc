// product -> activation, while the sum is still in a register. Likewise after a short convolution.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseProductActivation(Rewriter& rewriter, const Op& anchor) {
  const auto* activate = std::get_if<ops::Activate>(&anchor);
  if (!activate) return {};
  if (const auto* convolution = rewriter.Writer<ops::ShortConvolution>(activate->x);
      convolution && !convolution->activate) {
    ops::ShortConvolution fused = *convolution;
    fused.activate = {activate->activation};
    fused.out = activate->out;
    return Match::Absorbing(rewriter, {activate->x}, fused);
  }
  const ops::Product* product = rewriter.LoneProduct(activate->x);
  if (!product || product->experts) return {};
  return Match::Extending(rewriter, *product, ops::stage::Activate{activate->activation},
                          activate->out);
}

}  // namespace isofuse::fusion
