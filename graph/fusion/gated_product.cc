// silu(product(x)) * product(x), as one op that stores neither product.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseGatedProduct(Rewriter& rewriter, const Op& anchor) {
  const auto* multiply = std::get_if<ops::Multiply>(&anchor);
  if (!multiply) return {};
  for (auto [gated, linear] : {std::pair(multiply->a, multiply->b), {multiply->b, multiply->a}}) {
    const auto* silu = rewriter.Writer<ops::Silu>(gated);
    const auto* gate = silu ? rewriter.Writer<ops::Product>(silu->x) : nullptr;
    const auto* up = rewriter.Writer<ops::Product>(linear);
    if (!gate || !up) continue;
    if (gate->input.x != up->input.x) return Match::Declined("the products have different inputs");
    return Match::Absorbing(
        rewriter, {gate->out, silu->out, up->out},
        ops::GatedProduct{gate->input, gate->projection, up->projection, multiply->out});
  }
  return {};
}

}  // namespace isofuse::fusion
