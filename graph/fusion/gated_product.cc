// activation(product(x)) * product(x), as one op that stores neither product. Likewise for experts.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

Match FuseGate(const Rewriter& rewriter, const ops::Activate& activated, ValueId linear,
               ValueId out) {
  const ops::Product* gate = rewriter.LoneProduct(activated.x);
  const auto* clamp = rewriter.Writer<ops::Activate>(linear);  // Experts may have one.
  const ops::Product* up = rewriter.LoneProduct(clamp ? clamp->x : linear);
  if (!gate || !up || gate == up || (clamp && !up->experts)) return {};
  if (gate->input.x != up->input.x) return Match::Declined("the products have different inputs");
  const Weight& gate_weight = rewriter.graph()[gate->parts[0].weights[0]];
  const Weight& up_weight = rewriter.graph()[up->parts[0].weights[0]];
  if (gate->experts != up->experts || gate_weight.columns != up_weight.columns) {
    return Match::Declined("the products are routed differently");
  }

  ops::Product fused = {gate->input, {gate->parts[0], up->parts[0]}, gate->experts};
  fused.parts[0].stages.emplace_back(ops::stage::Activate{activated.activation});
  // Kernels interleave a gate's rows with its partner's, which takes one format. Otherwise the two
  // still share their input, and the multiplication stays.
  if (gate_weight.format != up_weight.format) {
    if (fused.experts) return Match::Declined("the experts are of two formats");
    fused.parts[0].out = activated.out;
    return Match::Absorbing(rewriter, {activated.x}, std::move(fused));
  }
  fused.parts[0].out.reset();
  std::vector<ValueId> absorbed = {activated.x, activated.out, linear};
  if (clamp) {
    fused.parts[1].stages.emplace_back(ops::stage::Activate{clamp->activation});
    absorbed.push_back(clamp->x);
  }
  fused.parts[1].stages.emplace_back(ops::stage::Gate{});
  fused.parts[1].out = out;
  return Match::Absorbing(rewriter, absorbed, std::move(fused));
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
