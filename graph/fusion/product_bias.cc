// product -> add_bias: the bias is added while the sum is still in a register. Experts each have
// their own.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

Match FuseExpertBias(const Rewriter& rewriter, const ops::Add& add) {
  for (int term = 0; term < 2; ++term) {
    const ops::Product* product = rewriter.LoneProduct(add.terms[term]);
    const auto* rows = rewriter.Writer<ops::ExpertRows>(add.terms[1 - term]);
    if (product && rows && product->experts == rows->experts) {
      return Match::Extending(rewriter, *product, ops::stage::Bias{rows->table}, add.out);
    }
  }
  return {};
}

}  // namespace

Match FuseProductBias(Rewriter& rewriter, const Op& anchor) {
  if (const auto* sum = std::get_if<ops::Add>(&anchor)) return FuseExpertBias(rewriter, *sum);
  const auto* add = std::get_if<ops::AddBias>(&anchor);
  const ops::Product* product = add ? rewriter.LoneProduct(add->x) : nullptr;
  if (!product || product->experts) return {};
  return Match::Extending(rewriter, *product, ops::stage::Bias{add->bias}, add->out);
}

}  // namespace isofuse::fusion
