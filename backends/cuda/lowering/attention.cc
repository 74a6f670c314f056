// Attention, and the ops that fill its caches.
#include "backends/cuda/kernels/attention.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/lowering/op_lowering.h"
#include "backends/cuda/lowering/step_encoding.h"

namespace isofuse::cuda {
namespace {

// More rows than this fill tiles well enough.
constexpr int kMaxSplitRows = 32;

// With more, a block has several rows in turn, and their norms are quicker in a kernel of their
// own.
constexpr int kMaxRawRows = 16;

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

AttentionParams OpLowering::AttentionOf(const ops::Attention& op) const {
  return {.tables = TablesOf(op.key_cache),
          .queries = Data(op.queries),
          .keys = CacheOf(op.key_cache),
          .values = CacheOf(op.value_cache),
          .group = QueryGroup(graph_, op.queries, op.key_cache),
          .scale = op.soft_cap > 0 ? ScoreScale{op.soft_cap * kLog2e, op.scale / op.soft_cap}
                                   : ScoreScale{op.scale * kLog2e},
          .window = WindowOver(graph_, op.key_cache, op.window),
          .out = Data(op.out),
          .rows = RowsOf(op.queries),
          .sinks = op.sinks ? weights_.Floats(*op.sinks) : nullptr,
          .fixed_keys = graph_.rows(op.key_cache).fixed,
          .in_arena = plan_.buffer(op.key_cache).group < 0,
          .causal = op.causal && !graph_.bidirectional,
          .slopes = op.slopes ? weights_.Floats(*op.slopes) : nullptr,
          .mask = Data(op.mask),
          .mask_columns = graph_.positions(op.key_cache)};
}

void OpLowering::Lower(const ops::Attention& op) {
  const AttentionParams params = AttentionOf(op);
  const size_t first = chain_.origins.size();
  if (params.in_arena) {
    AttendInArena(params);
  } else {
    AttendToSequences(params, step_.shape.groups[FlatGroupFor(plan_, op_, op.key_cache)]);
  }
  chain_.origins[first].reads_state = true;
}

// Whether a few sequences decode, and all that has head norms is that attention's queries and keys.
bool OpLowering::NextOpCanFinishHeads(const ops::Product& product) const {
  const auto* next = NextOp<ops::Attention>();
  const auto has_norm = [](const ops::Part& part) { return part.Find<ops::stage::HeadNorm>(); };
  const std::span parts = product.parts;
  if (!next || std::ranges::count_if(parts, has_norm) != 2 || !has_norm(parts[0]) ||
      !has_norm(parts[1]) || plan_.buffer(next->key_cache).group < 0)
    return false;
  const auto* cached = parts[1].Find<ops::stage::Cache>();
  if (parts[0].out != next->queries || !cached || cached->cache != next->key_cache) return false;
  const TableShape& shape = step_.shape.groups[FlatGroupFor(plan_, op_, next->key_cache)];
  return shape.rows <= kMaxRawRows && shape.tiles == 0 && !shape.has_long_runs &&
         FinishesRawHeads(AttentionOf(*next));
}

void OpLowering::AttendToSequences(const AttentionParams& params, const TableShape& shape) {
  // Keeps clear of any raw heads.
  for (const int heads : {params.heads(), params.keys.heads})
    scratch_.Take<float>(size_t{kMaxRawRows} * heads * params.keys.head_size);
  const SplitParams split = WithStates(params, MaxKeySpans(plan_));
  if (shape.tiles > 0) Emit(TiledAttention(params, shape.tiles, hardware_));
  if (const auto raw = std::exchange(chain_.raw_heads, {})) {
    Emit(RawSplitAttention({split, raw->parts[0], raw->parts[1]}, hardware_));
  } else if (shape.has_spans) {
    Emit(SplitAttention(split, hardware_));
  }
  if (shape.has_long_rows) Emit(MergeSpans(split, hardware_), {"merge"});
}

void OpLowering::AttendInArena(const AttentionParams& params) {
  const int spans = CeilDiv(params.fixed_keys, kAttentionSpan);
  const int most_rows = params.causal ? 0 : std::min(kMaxSplitRows, kMaxKeySpans / spans);
  const SplitParams split = WithStates(params, most_rows * spans);
  if (params.rows > most_rows) {
    return Emit(TiledAttention(params, CeilDiv(params.rows, QueryTile::kMaxRows), hardware_));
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
  const StepTables tables = TablesOf(cache);
  return {.cache = CacheOf(cache),
          .group = QueryGroup(graph_, queries, cache),
          .positions = graph_.positions(cache),
          .window = WindowOver(graph_, cache, graph_.cache(cache).window),
          .fixed = graph_.rows(cache).fixed > 0,
          .rows = tables.rows,
          .pages = plan_.buffer(cache).group < 0 ? nullptr : tables.pages};
}

std::byte* OpLowering::PagesOf(ValueId state) const {
  if (storage_.arena == nullptr) return nullptr;
  const Buffer& buffer = plan_.buffer(state);
  return buffer.group < 0 ? storage_.arena + buffer.offset
                          : storage_.state.at(graph_.HomeOf(state));
}

Cache OpLowering::CacheOf(ValueId cache) const {
  const CacheLayout& layout = graph_.cache(cache);
  return {.data = reinterpret_cast<uint16_t*>(PagesOf(cache)),
          .heads = graph_.columns(cache) / layout.head_size,
          .head_size = layout.head_size,
          .order = layout.role == CacheRole::kKeys ? Cache::kKeys : Cache::kValues,
          .quantised = layout.format == Format::kQ8_0,
          .faults = TablesOf(cache).faults};
}

Rotation OpLowering::RotationOf(const ops::Rotation& rotation) {
  const int pairs = graph_.head_size(rotation) / 2;
  return {.turns = reinterpret_cast<const float2*>(weights_.Floats(rotation.table)),
          .head_pairs = static_cast<unsigned>(pairs),
          .table_pairs = static_cast<unsigned>(pairs - rotation.repeats),
          .pair_stride = rotation.pairing == ops::Pairing::kHalves ? pairs : 1};
}

}  // namespace isofuse::cuda
