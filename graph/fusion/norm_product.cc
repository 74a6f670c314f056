// rms_norm -> [select_outputs] -> any product: the product normalises its input as it loads it.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseNormProduct(Rewriter& rewriter, const Op& anchor) {
  const auto* product = std::get_if<ops::Product>(&anchor);
  if (!product) return {};
  const Graph& graph = rewriter.graph();
  const auto* select = rewriter.Writer<ops::SelectOutputs>(product->input.x);
  const auto* norm = rewriter.Writer<ops::RmsNorm>(select ? select->x : product->input.x);
  const bool whole_rows =
      graph.columns(product->input.x) == graph[product->parts[0].weights[0]].columns;
  if (!norm || !whole_rows || (select && product->experts)) return {};
  if (!norm->norm.squares) return Match::Declined("the norm has no partial sums");
  // Other readers do not matter: the norm stays for as long as any of them needs it.
  ops::Product fused = *product;
  fused.input = {.x = norm->x, .norm = norm->norm, .outputs_only = select != nullptr};
  return {.replacements = {fused}};
}

}  // namespace isofuse::fusion
