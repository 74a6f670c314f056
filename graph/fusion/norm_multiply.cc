// rms_norm -> multiply, as where the heads of a recurrent layer are normalised and then gated.
#include <utility>

#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseNormMultiply(Rewriter& rewriter, const Op& anchor) {
  const auto* multiply = std::get_if<ops::Multiply>(&anchor);
  if (!multiply) return {};
  for (auto [normed, other] : {std::pair(multiply->a, multiply->b), {multiply->b, multiply->a}}) {
    const auto* norm = rewriter.Writer<ops::RmsNorm>(normed);
    if (!norm || norm->norm.squares || norm->addition || norm->times) continue;
    ops::RmsNorm fused = *norm;
    fused.times = other;
    fused.out = multiply->out;
    return Match::Absorbing(rewriter, {normed}, fused);
  }
  return {};
}

}  // namespace isofuse::fusion
