// scores -> [scale] -> [soft cap] -> mask -> softmax -> values, in one pass that stores no score.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {

Match FuseAttention(Rewriter& rewriter, const Op& anchor) {
  const auto* values = std::get_if<ops::AttentionValues>(&anchor);
  const auto* softmax = values ? rewriter.Writer<ops::Softmax>(values->weights) : nullptr;
  if (!softmax) return {};
  const auto* mask = rewriter.Writer<ops::CausalMask>(softmax->x);
  if (!mask) return Match::Declined("the softmax does not follow a causal mask");
  const auto* cap = rewriter.Writer<ops::SoftCap>(mask->x);
  const ValueId scaled = cap ? cap->x : mask->x;
  const auto* scale = rewriter.Writer<ops::Scale>(scaled);
  const auto* scores = rewriter.Writer<ops::AttentionScores>(scale ? scale->x : scaled);
  if (!scores) return Match::Declined("the mask is not applied to attention scores");

  const Graph& graph = rewriter.graph();
  if (softmax->width != graph.context)
    return Match::Declined("the softmax is not over the context");
  if (graph[scores->key_cache].shape != graph[values->value_cache].shape) {
    return Match::Declined("keys and values differ in shape");
  }
  return Match::Absorbing(rewriter, {scores->out, scaled, mask->x, mask->out, softmax->out},
                          ops::Attention{.queries = scores->queries,
                                         .key_cache = scores->key_cache,
                                         .value_cache = values->value_cache,
                                         .scale = scale ? scale->factor : 1.0f,
                                         .out = values->out,
                                         .window = mask->window,
                                         .soft_cap = cap ? cap->cap : 0});
}

}  // namespace isofuse::fusion
