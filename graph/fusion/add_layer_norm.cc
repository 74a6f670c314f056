// add -> layer_norm: the norm makes the sum as it loads the row, and stores it for other readers.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseAddLayerNorm(Rewriter& rewriter, const Op& anchor) {
  const auto* norm = std::get_if<ops::LayerNorm>(&anchor);
  const auto* add = norm && !norm->addition ? rewriter.Writer<ops::Add>(norm->x) : nullptr;
  if (!add || add->factor) return {};
  if (add->squares) return Match::Declined("the add also serves an RMS norm");
  ops::LayerNorm fused = *norm;
  fused.x = add->terms[0];
  fused.addition = {.term = add->terms[1], .sum = add->out};
  return {.replacements = {fused}};
}

}  // namespace isofuse::fusion
