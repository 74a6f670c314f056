// The fusion rules. Each is tried with every op as its anchor, the last op of its pattern.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/fusion/rewriter.h"

namespace isofuse::fusion {

// Empty when the pattern is not there.
struct Match {
  static Match Declined(std::string reason) { return {.declined = std::move(reason)}; }

  // Replaces unless one of `absorbed`, the values inside the pattern, is needed outside it.
  static Match Absorbing(const Rewriter& rewriter, const std::vector<ValueId>& absorbed, Op fused) {
    for (ValueId value : absorbed) {
      if (!rewriter.IsPrivate(value)) {
        return Declined(rewriter.graph()[value].name + " is also needed elsewhere");
      }
    }
    return {.replacements = {std::move(fused)}};
  }

  // A product of one part takes on the `stage` that turns its result into `out`.
  static Match Extending(const Rewriter& rewriter, ops::Product product, ops::Stage stage,
                         ValueId out) {
    product.parts[0].stages.push_back(stage);
    const ValueId before = *std::exchange(product.parts[0].out, out);
    return Absorbing(rewriter, {before}, std::move(product));
  }

  std::vector<Op> replacements;  // Each writes values that the graph already has.
  std::string declined;          // Why a pattern that is there cannot be fused.
};

// The product of one part that writes `value`, unless that still has a slot for each expert.
inline const ops::Product* ProductOfRows(const Rewriter& rewriter, ValueId value) {
  const ops::Product* product = rewriter.LoneProduct(value);
  return product && (!product->experts || product->parts[0].Find<ops::stage::Mix>()) ? product
                                                                                     : nullptr;
}

Match FuseAttention(Rewriter& rewriter, const Op& anchor);
Match FuseProductBias(Rewriter& rewriter, const Op& anchor);
Match FuseQkv(Rewriter& rewriter, const Op& anchor);
Match FuseGatedProduct(Rewriter& rewriter, const Op& anchor);
Match FuseProductActivation(Rewriter& rewriter, const Op& anchor);
Match FuseMixExperts(Rewriter& rewriter, const Op& anchor);
Match FuseProductResidual(Rewriter& rewriter, const Op& anchor);
Match FuseAddScale(Rewriter& rewriter, const Op& anchor);
Match FuseAddRmsNorm(Rewriter& rewriter, const Op& anchor);
Match FuseAddLayerNorm(Rewriter& rewriter, const Op& anchor);
Match FuseNormAdd(Rewriter& rewriter, const Op& anchor);
Match FuseSharedInput(Rewriter& rewriter, const Op& anchor);
Match FuseNormProduct(Rewriter& rewriter, const Op& anchor);
Match FuseAddLoneNorm(Rewriter& rewriter, const Op& anchor);
Match FuseNormMultiply(Rewriter& rewriter, const Op& anchor);

}  // namespace isofuse::fusion
