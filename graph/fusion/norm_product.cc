// rms_norm -> [select_outputs] -> any product: the product normalises its input as it loads it.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

Match AbsorbNorm(const Rewriter& rewriter, auto product) {
  const auto* select = rewriter.Writer<ops::SelectOutputs>(product.input.x);
  const auto* norm = rewriter.Writer<ops::RmsNorm>(select ? select->x : product.input.x);
  if (!norm) return {};
  if (!norm->norm.squares) return Match::Declined("the norm has no partial sums");
  // Other readers do not matter: the norm stays for as long as any of them needs it.
  product.input = {.x = norm->x, .norm = norm->norm, .outputs_only = select != nullptr};
  return {.replacements = {product}};
}

Match AbsorbNormOfExperts(const Rewriter& rewriter, const ops::GatedExperts& experts) {
  const Graph& graph = rewriter.graph();
  const bool whole_rows = graph.columns(experts.input.x) == graph[experts.gates[0]].columns;
  if (!whole_rows || !rewriter.Writer<ops::RmsNorm>(experts.input.x)) return {};
  return AbsorbNorm(rewriter, experts);
}

}  // namespace

Match FuseNormProduct(Rewriter& rewriter, const Op& anchor) {
  if (const auto* op = std::get_if<ops::Product>(&anchor)) return AbsorbNorm(rewriter, *op);
  if (const auto* op = std::get_if<ops::GatedProduct>(&anchor)) return AbsorbNorm(rewriter, *op);
  if (const auto* op = std::get_if<ops::QkvProduct>(&anchor)) return AbsorbNorm(rewriter, *op);
  const auto* experts = std::get_if<ops::GatedExperts>(&anchor);
  return experts ? AbsorbNormOfExperts(rewriter, *experts) : Match();
}

}  // namespace isofuse::fusion
