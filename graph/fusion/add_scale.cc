// add -> scale, as where a layer's result is weighed. The add can then serve the next norm.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseAddScale(Rewriter& rewriter, const Op& anchor) {
  const auto* scale = std::get_if<ops::Scale>(&anchor);
  const auto* add = scale ? rewriter.Writer<ops::Add>(scale->x) : nullptr;
  if (!add || add->factor) return {};
  ops::Add fused = *add;
  fused.factor = scale->factor;
  fused.out = scale->out;
  return Match::Absorbing(rewriter, {add->out}, fused);
}

}  // namespace isofuse::fusion
