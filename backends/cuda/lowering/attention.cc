// Attention, and the ops that fill its caches.
#include "backends/cuda/kernels/attention.h"

#include <algorithm>
#include <variant>

#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/lowering/op_lowering.h"
#include "backends/cuda/step_encoding.h"

namespace isofuse::cuda {
namespace {

int WindowOrContext(const Graph& graph, int window) { return window > 0 ? window : graph.context; }

int QueryGroup(const Graph& graph, ValueId queries, ValueId cache) {
  return graph.columns(queries) / graph.columns(cache);
}

}  // namespace

void OpLowering::Lower(const ops::Rope& op) {
  Map(op.out, formulas::Rotated{Data(op.x), RotationOf(op.rotation)});
}

void OpLowering::Lower(const ops::CacheWrite& op) {
  Map(op.cache, formulas::Cached{Data(op.x), CacheOf(op.cache)});
}

void OpLowering::Lower(const ops::QkvProduct& op) {
  const int tokens = step_.shape.rows;
  const Rotation rotation = RotationOf(op.rotation);
  const ProductPart v = {.matrix = weights_.Matrix(MatrixRecipe::Single(op.v)),
                         .cache = CacheOf(op.value_cache)};
  if (!op.q_norm || !op.k_norm) {
    const auto paired = [&](const ops::Projection& projection) {
      return weights_.Matrix(MatrixRecipe::Single(projection, rotation.pair_stride));
    };
    Multiply(op.input, tokens,
             {{.matrix = paired(op.q), .rotation = rotation, .out = Data(op.queries)},
              {.matrix = paired(op.k), .rotation = rotation, .cache = CacheOf(op.key_cache)},
              v});
    return;
  }
  const ProductPart q = IntoScratch(op.q, tokens);
  const ProductPart k = IntoScratch(op.k, tokens);
  Multiply(op.input, tokens, {q, k, v});
  const auto heads = [&](const ProductPart& part, const ops::Norm& norm) {
    return HeadNormParams::Heads{part.matrix.rows / graph_[norm.gain].columns, part.out,
                                 weights_.Floats(norm.gain), norm.epsilon};
  };
  Emit(NormAndRotateHeads({tokens, step_.tables.rows, heads(q, *op.q_norm), heads(k, *op.k_norm),
                           rotation, Data(op.queries), CacheOf(op.key_cache)},
                          hardware_),
       {"heads"});
}

void OpLowering::Lower(const ops::AttentionScores& op) {
  Map(op.out, formulas::Scores{Data(op.queries), CacheOf(op.key_cache),
                               QueryGroup(graph_, op.queries, op.key_cache), graph_.context});
}

void OpLowering::Lower(const ops::CausalMask& op) {
  Map(op.out, formulas::Masked{Data(op.x), graph_.context, WindowOrContext(graph_, op.window)});
}

void OpLowering::Lower(const ops::AttentionValues& op) {
  Map(op.out, formulas::WeightedValues{Data(op.weights), CacheOf(op.value_cache),
                                       QueryGroup(graph_, op.out, op.value_cache), graph_.context});
}

void OpLowering::Lower(const ops::Attention& op) {
  const AttentionParams params = {
      .tables = step_.tables,
      .queries = Data(op.queries),
      .keys = CacheOf(op.key_cache),
      .values = CacheOf(op.value_cache),
      .group = QueryGroup(graph_, op.queries, op.key_cache),
      .scale = op.soft_cap > 0 ? ScoreScale{op.soft_cap * kLog2e, op.scale / op.soft_cap}
                               : ScoreScale{op.scale * kLog2e},
      .window = WindowOrContext(graph_, op.window),
      .out = Data(op.out)};
  const int spans = MaxKeySpans(plan_);
  const size_t heads = static_cast<size_t>(spans) * params.heads();
  const SpanStates states = {spans, scratch_.Take<float2>(heads),
                             scratch_.Take<float>(heads * params.keys.head_size)};
  const SplitParams split = {params, step_.shape.rows, states};
  if (step_.shape.tiles > 0) Emit(TiledAttention(params, step_.shape.tiles));
  if (step_.shape.has_spans) Emit(SplitAttention(split, hardware_));
  chain_.origins.back().bytes_per_key = 2 * graph_[op.key_cache].shape.cached_bytes();
  if (step_.shape.has_long_rows) Emit(MergeSpans(split, hardware_), {"merge"});
}

Cache OpLowering::CacheOf(ValueId cache) const {
  // Attention reads keys and values in different orders, and which a cache holds shows in its
  // reader.
  const bool holds_values = std::ranges::any_of(graph_.ops, [&](const Op& op) {
    const auto* attention = std::get_if<ops::Attention>(&op);
    return attention != nullptr && attention->value_cache == cache;
  });
  const Shape& shape = graph_[cache].shape;
  return {storage_.caches.empty() ? nullptr : storage_.caches.at(cache),
          shape.columns / shape.head_size, shape.head_size,
          holds_values ? Cache::kValues : Cache::kKeys};
}

Rotation OpLowering::RotationOf(const ops::Rotation& rotation) {
  const int pairs = graph_[rotation.table].columns / 2;
  return {reinterpret_cast<const float2*>(weights_.Floats(rotation.table)), pairs,
          rotation.pairing == ops::Pairing::kHalves ? pairs : 1};
}

}  // namespace isofuse::cuda
