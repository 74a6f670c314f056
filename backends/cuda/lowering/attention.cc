// Attention, and the ops that fill its caches.
#include "backends/cuda/kernels/attention.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/lowering/op_lowering.h"
#include "backends/cuda/lowering/step_encoding.h"

namespace isofuse::cuda {
namespace {

// More rows than this fill tiles well enough.
constexpr int kMaxSplitRows = 32;

int WindowOver(const Graph& graph, ValueId value, int window) {
  return window > 0 ? window : graph.positions(value);
}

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
  const int tokens = RowsOf(op.queries);
  const Rotation rotation = RotationOf(op.rotation);
  const Cache keys = CacheOf(op.key_cache);
  // A block of codes has rows from two tiles, so an epilogue cannot write it.
  const auto into_cache = [&](const PackedMatrix& matrix, const Cache& cache) {
    return cache.quantised ? IntoScratch(matrix, tokens)
                           : ProductPart{.matrix = matrix, .cache = cache};
  };
  const auto packed = [&](const ops::Projection& projection, auto... pair_stride) {
    return weights_.Matrix(MatrixRecipe::Single(projection, pair_stride...));
  };
  const ProductPart v = into_cache(packed(op.v), CacheOf(op.value_cache));
  ProductPart k;
  if (op.q_norm && op.k_norm) {
    const ProductPart q = IntoScratch(packed(op.q), tokens);
    k = IntoScratch(packed(op.k), tokens);
    Multiply(op.input, tokens, {q, k, v});
    const auto heads = [&](const ProductPart& part, const ops::Norm& norm, float* out) {
      return HeadNormParams::Heads{part.matrix.rows / graph_[norm.gain].columns, part.out,
                                   weights_.Floats(norm.gain), norm.epsilon, out};
    };
    Emit(NormAndRotateHeads(
             {tokens, TablesOf(op.queries).rows, heads(q, *op.q_norm, Data(op.queries)),
              heads(k, *op.k_norm, keys.quantised ? k.out : nullptr), rotation, keys},
             hardware_),
         {"heads"});
  } else {
    k = into_cache(packed(op.k, rotation.pair_stride), keys);
    k.rotation = rotation;
    Multiply(op.input, tokens,
             {{.matrix = packed(op.q, rotation.pair_stride),
               .rotation = rotation,
               .out = Data(op.queries)},
              k,
              v});
  }
  for (const auto& [id, rows] : {std::pair(op.key_cache, k.out), {op.value_cache, v.out}}) {
    if (const Cache cache = CacheOf(id); cache.quantised)
      Map(id, formulas::Cached{rows, cache}, {}, "codes");
  }
}

void OpLowering::Lower(const ops::AttentionScores& op) {
  Map(op.out, formulas::Scores{Attended(op.queries, op.key_cache), Data(op.queries)});
}

void OpLowering::Lower(const ops::Alibi& op) {
  Map(op.out, formulas::Sloped{Data(op.x), weights_.Floats(op.slopes),
                               graph_.columns(op.x) / graph_[op.slopes].columns});
}

void OpLowering::Lower(const ops::AddMask& op) {
  Map(op.out, formulas::MaskAdded{Data(op.x), Data(op.mask), graph_.columns(op.mask)});
}

void OpLowering::Lower(const ops::CausalMask& op) {
  Map(op.out,
      formulas::Masked{Data(op.x), graph_.positions(op.x), WindowOver(graph_, op.x, op.window)});
}

void OpLowering::Lower(const ops::AttentionValues& op) {
  Map(op.out, formulas::WeightedValues{Attended(op.out, op.value_cache), Data(op.weights)});
}

void OpLowering::Lower(const ops::Attention& op) {
  const Shape& cache = graph_[op.key_cache].shape;
  const AttentionParams params = {
      .tables = TablesOf(op.queries),
      .queries = Data(op.queries),
      .keys = CacheOf(op.key_cache),
      .values = CacheOf(op.value_cache),
      .group = QueryGroup(graph_, op.queries, op.key_cache),
      .scale = op.soft_cap > 0 ? ScoreScale{op.soft_cap * kLog2e, op.scale / op.soft_cap}
                               : ScoreScale{op.scale * kLog2e},
      .window = WindowOver(graph_, op.key_cache, op.window),
      .out = Data(op.out),
      .rows = RowsOf(op.queries),
      .fixed_keys = cache.rows.fixed,
      .causal = op.causal,
      .slopes = op.slopes ? weights_.Floats(*op.slopes) : nullptr,
      .mask = Data(op.mask),
      .mask_columns = graph_.positions(op.key_cache)};
  const size_t first = chain_.origins.size();
  if (params.fixed_keys > 0) {
    AttendToFixedKeys(params);
    chain_.origins[first].weight_bytes = 2 * cache.cached_bytes() * params.fixed_keys;
  } else {
    AttendToSequences(params);
    chain_.origins[first].bytes_per_key = 2 * cache.cached_bytes();
  }
}

void OpLowering::AttendToSequences(const AttentionParams& params) {
  const SplitParams split = WithStates(params, MaxKeySpans(plan_));
  if (step_.shape.tiles > 0) Emit(TiledAttention(params, step_.shape.tiles));
  if (step_.shape.has_spans) Emit(SplitAttention(split, hardware_));
  if (step_.shape.has_long_rows) Emit(MergeSpans(split, hardware_), {"merge"});
}

void OpLowering::AttendToFixedKeys(const AttentionParams& params) {
  const int spans = CeilDiv(params.fixed_keys, kAttentionSpan);
  const int most_rows = params.causal ? 0 : std::min(kMaxSplitRows, kMaxKeySpans / spans);
  const SplitParams split = WithStates(params, most_rows * spans);
  if (params.rows > most_rows) {
    return Emit(TiledAttention(params, CeilDiv(params.rows, QueryTile::kMaxRows)));
  }
  if (auto launch = ClusteredAttention(split, hardware_)) return Emit(*std::move(launch));
  Emit(SplitAttention(split, hardware_));
  if (spans > 1) Emit(MergeSpans(split, hardware_), {"merge"});
}

SplitParams OpLowering::WithStates(const AttentionParams& params, int spans) {
  const size_t heads = static_cast<size_t>(spans) * params.heads();
  return {
      params,
      {spans, scratch_.Take<float2>(heads), scratch_.Take<float>(heads * params.keys.head_size)}};
}

formulas::Attended OpLowering::Attended(ValueId queries, ValueId cache) const {
  return {CacheOf(cache), QueryGroup(graph_, queries, cache), graph_.positions(cache),
          graph_.rows(cache).fixed > 0};
}

Cache OpLowering::CacheOf(ValueId cache) const {
  // Attention reads keys and values in different orders, and which a cache holds shows in its
  // reader.
  const bool holds_values = std::ranges::any_of(graph_.ops, [&](const Op& op) {
    const auto* attention = std::get_if<ops::Attention>(&op);
    return attention != nullptr && attention->value_cache == cache;
  });
  const Shape& shape = graph_[cache].shape;
  std::byte* pages = nullptr;
  if (storage_.arena != nullptr) {
    pages = shape.rows.fixed > 0 ? storage_.arena + plan_.buffer(cache).offset
                                 : storage_.caches.at(cache);
  }
  return {reinterpret_cast<uint16_t*>(pages), shape.columns / shape.head_size, shape.head_size,
          holds_values ? Cache::kValues : Cache::kKeys, shape.cache_format == Format::kQ8_0};
}

Rotation OpLowering::RotationOf(const ops::Rotation& rotation) {
  const int pairs = graph_[rotation.table].columns / 2;
  return {reinterpret_cast<const float2*>(weights_.Floats(rotation.table)), pairs,
          rotation.pairing == ops::Pairing::kHalves ? pairs : 1};
}

}  // namespace isofuse::cuda
