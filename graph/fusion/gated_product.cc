// activation(product(x)) * product(x), as one op that stores neither product. Likewise for experts.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

Match FuseGate(const Rewriter& rewriter, const ops::Activate& activated, ValueId linear,
               ValueId out) {
  const auto fuse = [&](const auto& gate, const auto& up, Op fused) {
    if (gate.input.x != up.input.x) return Match::Declined("the products have different inputs");
    return Match::Absorbing(rewriter, {gate.out, activated.out, up.out}, std::move(fused));
  };
  if (const auto* gate = rewriter.Writer<ops::Product>(activated.x),
      *up = rewriter.Writer<ops::Product>(linear);
      gate && up) {
    return fuse(*gate, *up,
                ops::GatedProduct{gate->input, gate->projection, up->projection, out,
                                  activated.activation});
  }
  const auto* gate = rewriter.Writer<ops::ExpertProduct>(activated.x);
  const auto* up = rewriter.Writer<ops::ExpertProduct>(linear);
  if (!gate || !up) return {};
  const Graph& graph = rewriter.graph();
  if (gate->experts != up->experts ||
      graph[gate->weights[0]].columns != graph[up->weights[0]].columns) {
    return Match::Declined("the products are routed differently");
  }
  return fuse(*gate, *up,
              ops::GatedExperts{gate->input, gate->weights, up->weights, gate->experts, out,
                                activated.activation});
}

}  // namespace

Match FuseGatedProduct(Rewriter& rewriter, const Op& anchor) {
  const auto* multiply = std::get_if<ops::Multiply>(&anchor);
  if (!multiply) return {};
  for (auto [gated, linear] : {std::pair(multiply->a, multiply->b), {multiply->b, multiply->a}}) {
    if (const auto* activated = rewriter.Writer<ops::Activate>(gated)) {
      return FuseGate(rewriter, *activated, linear, multiply->out);
    }
  }
  return {};
}

}  // namespace isofuse::fusion
