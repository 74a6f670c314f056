// add -> an rms_norm that no product took in. Its partial sums would only buy a second pass over
// the rows, so the norm makes the sum as it loads a row, and stores it for other readers.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseAddLoneNorm(Rewriter& rewriter, const Op& anchor) {
  const auto* norm = std::get_if<ops::RmsNorm>(&anchor);
  const auto* add = norm && norm->norm.squares ? rewriter.Writer<ops::Add>(norm->x) : nullptr;
  if (!add) return {};
  if (add->terms.size() > 2 || add->last_norm || add->factor)
    return Match::Declined("the add is more than a sum of two terms");
  ops::RmsNorm fused = *norm;
  fused.x = add->terms[0];
  fused.norm.squares.reset();
  fused.addition = {.term = add->terms[1], .sum = add->out};
  return Match::Absorbing(rewriter, {*norm->norm.squares}, fused);
}

}  // namespace isofuse::fusion
