// scores -> [scale] -> [soft cap] -> [alibi] -> [mask] -> [causal mask] -> softmax -> values, in
// one pass that stores no score.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

// Walks from a value up a chain of ops with one operand each.
struct Climb {
  template <typename T>
  const T* Over() {
    const T* op = rewriter.Writer<T>(passed.back());
    if (op) passed.push_back(op->x);
    return op;
  }

  const Rewriter& rewriter;
  std::vector<ValueId> passed;
};

const char* AttentionObstacle(const Graph& graph, const ops::Attention& op, int softmax_width) {
  const Shape& cache = graph[op.key_cache].shape;
  const int keys = graph.positions(op.key_cache);
  if (!op.causal && cache.rows.fixed == 0) return "the softmax does not follow a causal mask";
  if (op.causal && cache.rows != Rows::CacheOf(graph.rows(op.queries)))
    return "the causal mask is not over the keys";
  if (softmax_width != keys) return "the softmax is not over the context";
  if (op.mask && graph.columns(*op.mask) != keys) return "the mask is not over the keys";
  if (op.slopes && graph[*op.slopes].columns != graph.columns(op.queries) / cache.cache.head_size)
    return "the slopes are not one for each head";
  if (cache.cache.window > 0 && (op.window == 0 || op.window > cache.cache.window))
    return "the mask looks further back than the cache reaches";
  const Shape values = {cache.rows, cache.columns, cache.cache.As(CacheRole::kValues)};
  return values == graph[op.value_cache].shape ? nullptr : "keys and values differ in shape";
}

}  // namespace

Match FuseAttention(Rewriter& rewriter, const Op& anchor) {
  const auto* values = std::get_if<ops::AttentionValues>(&anchor);
  if (!values) return {};
  Climb climb = {rewriter, {values->weights}};
  const auto* softmax = climb.Over<ops::Softmax>();
  if (!softmax) return {};
  const auto* causal = climb.Over<ops::CausalMask>();
  const auto* mask = climb.Over<ops::AddMask>();
  const auto* alibi = climb.Over<ops::Alibi>();
  const auto* cap = climb.Over<ops::SoftCap>();
  const auto* scale = climb.Over<ops::Scale>();
  const auto* scores = rewriter.Writer<ops::AttentionScores>(climb.passed.back());
  if (!scores) return Match::Declined("the softmax is not applied to attention scores");

  ops::Attention fused = {.queries = scores->queries,
                          .key_cache = scores->key_cache,
                          .value_cache = values->value_cache,
                          .scale = scale ? scale->factor : 1.0f,
                          .out = values->out,
                          .window = causal ? causal->window : 0,
                          .soft_cap = cap ? cap->cap : 0,
                          .causal = causal != nullptr,
                          .sinks = softmax->sinks};
  if (alibi) fused.slopes = alibi->slopes;
  if (mask) fused.mask = mask->mask;
  const char* obstacle = AttentionObstacle(rewriter.graph(), fused, softmax->width);
  return obstacle ? Match::Declined(obstacle) : Match::Absorbing(rewriter, climb.passed, fused);
}

}  // namespace isofuse::fusion
