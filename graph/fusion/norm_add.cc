// rms_norm -> add, as where a block's result is normalised before it joins the residual stream.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseNormAdd(Rewriter& rewriter, const Op& anchor) {
  const auto* add = std::get_if<ops::Add>(&anchor);
  if (!add) return {};
  ops::Add fused = *add;
  if (fused.terms.size() == 2 && !rewriter.Writer<ops::RmsNorm>(fused.terms[1])) {
    std::swap(fused.terms[0], fused.terms[1]);
  }
  const auto* norm = rewriter.Writer<ops::RmsNorm>(fused.terms.back());
  if (!norm) return {};
  if (!norm->norm.squares) return Match::Declined("the norm has no partial sums");
  fused.terms.back() = norm->x;
  fused.last_norm = norm->norm;
  return Match::Absorbing(rewriter, {norm->out}, fused);
}

}  // namespace isofuse::fusion
