// The ops that write or read the KV cache.
#include <algorithm>
#include <bit>
#include <numbers>

#include "backends/vulkan/lowering/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

constexpr size_t kSplitStateBytes = size_t{32} << 20;
constexpr uint kMaxSplitRows = 64;
constexpr uint kMaxMatrixHead = 256;  // A wider one does not fit the registers.
constexpr uint kMergedTogether = 4;
// The heads of attention_split.comp times their size: 32 KB of shared memory.
constexpr uint kSplitColumns = 1024;
// The query heads that a portable workgroup serves, unless that leaves fewer than so many.
constexpr uint kPortableHeads = 4;
constexpr uint kFewGroups = 64;

uint HeadSizeOf(const Lowering& to, ValueId cache) { return to.graph.cache(cache).head_size; }

uint CacheHeads(const Lowering& to, ValueId cache) {
  return to.ColumnsOf(cache) / HeadSizeOf(to, cache);
}

// `flag` if the cache is Q8_0.
uint IfQuantised(const Lowering& to, ValueId cache, uint flag) {
  return to.graph.cache(cache).format == Format::kQ8_0 ? flag : 0;
}

uint CacheFlags(const Lowering& to, ValueId keys, ValueId values) {
  return IfQuantised(to, keys, kQuantisedKeys) | IfQuantised(to, values, kQuantisedValues);
}

uint PagingOf(const Lowering& to, ValueId cache) {
  return to.graph[cache].shape.is_state() ? 0 : kInArena;
}

void TurnBy(Lowering& to, const ops::Rotation& rotation, HeadsParams& params) {
  params.turns = to.Floats(rotation.table);
  params.head_size = to.graph.head_size(rotation);
  params.table_pairs = to.graph[rotation.table].columns / 2;
  params.adjacent = rotation.pairing == ops::Pairing::kAdjacent;
}

// The heads have the rows of `like`, which is a cache if any is written.
void EmitHeads(Lowering& to, ValueId like, HeadsParams params, uint flags = 0,
               const char* part = nullptr) {
  params.rows = to.TokenRows(like);
  params.faults = to.Faults();
  const Kernel kernel = {.shader = Shader::kHeads,
                         .subgroup = static_cast<uint>(to.settings.row_subgroup),
                         .threads = 4 * kTeam,
                         .width = flags != 0 ? params.head_size : to.Unrolled(params.head_size),
                         .variant = flags};
  const uint heads = params.query_heads + params.key_heads + params.value_heads;
  to.Emit(kernel, {CeilDiv(heads * kTeam, kernel.threads), to.RowsOf(like)}, params, part);
}

// `columns` is the width of the queries.
AttentionParams ParamsFor(Lowering& to, ValueId x, ValueId cache, uint columns, ValueId out) {
  const StepTables tables = to.TablesOf(x);
  const Address rows = to.Read(tables.region);
  const uint fixed = to.graph.rows(cache).fixed;
  return {.x = to.Read(x),
          .rows = to.TokenRows(to.graph[cache].shape.is_state() ? cache : x),
          .pages = rows + tables.shape.pages_offset(),
          .tiles = rows + tables.shape.tiles_offset(),
          .result = to.Write(out),
          .faults = to.Faults(),
          .head_size = HeadSizeOf(to, cache),
          .heads = columns / HeadSizeOf(to, cache),
          .cache_heads = CacheHeads(to, cache),
          .spans = fixed > 0 ? CeilDiv(fixed, kSpanKeys) : to.shape.spans,
          .keys = static_cast<uint>(to.graph.positions(cache)),
          .window = to.Window(to.graph.cache(cache).window, cache)};
}

// Of one product with the cache, at most.
double FlopsOf(uint rows, const AttentionParams& params) {
  return 2.0 * rows * params.heads * params.head_size * params.spans * kSpanKeys;
}

void EmitPlain(Lowering& to, const AttentionParams& params, ValueId cache, ValueId out) {
  const Kernel kernel = {.shader = Shader::kAttentionPlain,
                         .subgroup = static_cast<uint>(to.settings.attention_subgroup),
                         .variant = CacheFlags(to, cache, cache) | PagingOf(to, cache) |
                                    (to.graph.rows(cache).fixed > 0 ? kAllKeys : 0)};
  // Its loads are not shared, which makes each multiplication far dearer than a product's.
  constexpr double kDearness = 16;
  to.Emit(kernel, {CeilDiv(to.ColumnsOf(out), kernel.threads), to.RowsOf(out)}, params).flops =
      kDearness * FlopsOf(to.RowsOf(out), params);
}

uint VariantOf(const Lowering& to, const ops::Attention& op) {
  return (op.soft_cap > 0 ? kCapped : 0) | CacheFlags(to, op.key_cache, op.value_cache) |
         PagingOf(to, op.key_cache) | (op.causal ? 0 : kAllKeys) | (op.mask ? kMasked : 0) |
         (op.slopes ? kSloped : 0) | (op.sinks ? kSunk : 0) |
         (HeadSizeOf(to, op.key_cache) % 8 != 0 ? kOddHeads : 0);
}

// `grid` has its rows and spans.
Kernel PortableAttention(const Lowering& to, const AttentionParams& params, Grid& grid) {
  const uint group = params.heads / params.cache_heads;
  const uint groups = params.cache_heads * CeilDiv(group, kPortableHeads) * grid.y * grid.z;
  Kernel kernel = {.shader = Shader::kPortableAttention,
                   .subgroup = static_cast<uint>(to.settings.attention_subgroup),
                   .width = to.Unrolled(params.head_size),
                   .tokens = std::min(std::bit_ceil(group), kPortableHeads),
                   .portable = true};
  // A few workgroups are as quick as their longest thread. Many should leave no thread idle.
  if (groups < kFewGroups && to.settings.unroll) {
    kernel.tokens = 1;
  } else {
    kernel.threads =
        std::clamp(std::bit_ceil(params.head_size), std::max(kTeam, kernel.subgroup), kSpanKeys);
  }
  kernel.tiles = CeilDiv(params.head_size, kernel.threads);
  grid.x = params.cache_heads * CeilDiv(group, kernel.tokens) * kernel.tiles;
  return kernel;
}

void SetScoring(Lowering& to, const ops::Attention& op, bool portable, AttentionParams& params) {
  constexpr float kLog2E = std::numbers::log2e_v<float>;
  params.mask = to.Read(op.mask);
  if (op.slopes || op.sinks) params.per_head = to.Floats(op.slopes ? *op.slopes : *op.sinks);
  if (op.slopes && op.sinks) params.tiles = to.Floats(*op.sinks);
  params.window = to.Window(op.window, op.key_cache);
  params.cap = op.soft_cap;
  params.scale = op.scale;
  if (portable) return;
  params.cap *= kLog2E;
  params.scale = op.soft_cap > 0 ? op.scale / op.soft_cap : op.scale * kLog2E;
}

}  // namespace

void Lower(Lowering& to, const ops::Rope& op) {
  HeadsParams params = {.x = to.Read(op.x), .queries = to.Write(op.out)};
  TurnBy(to, op.rotation, params);
  params.query_heads = to.ColumnsOf(op.x) / params.head_size;
  EmitHeads(to, op.x, params);
}

void Lower(Lowering& to, const ops::CacheWrite& op) {
  HeadsParams params = {.x = to.Read(op.x), .head_size = HeadSizeOf(to, op.cache)};
  params.key_cache = params.value_cache = to.Write(op.cache);
  (to.graph.cache(op.cache).role == CacheRole::kValues ? params.value_heads : params.key_heads) =
      CacheHeads(to, op.cache);
  EmitHeads(to, op.cache, params, CacheFlags(to, op.cache, op.cache));
}

HeadParts::HeadParts(const Graph& graph, const ops::Product& op) {
  if (!op.has_heads()) return;
  for (const ops::Part& part : op.parts) {
    if (const auto* cached = part.Find<ops::stage::Cache>()) {
      (graph.cache(cached->cache).role == CacheRole::kKeys ? keys : values) = &part;
    } else if (&part == op.parts.data()) {
      queries = &part;
    }
  }
}

void FinishHeads(Lowering& to, const ops::Product& op, const HeadParts& heads, const Region& sums) {
  HeadsParams params = {.x = to.Read(sums), .head_size = static_cast<uint>(to.graph.head_size(op))};
  ValueId like = op.input.x;
  uint flags = 0;
  const auto add = [&](const ops::Part* part, uint& count, Address& gain, float& epsilon,
                       Address& result, uint quantised) {
    if (!part) return;
    count = to.graph[part->weights[0]].rows / params.head_size;
    if (const auto* stage = part->Find<ops::stage::HeadNorm>()) {
      gain = to.Floats(stage->norm.gain);
      epsilon = stage->norm.epsilon;
    }
    if (const auto* stage = part->Find<ops::stage::Rotate>()) TurnBy(to, stage->rotation, params);
    const auto* cached = part->Find<ops::stage::Cache>();
    result = to.Write(cached ? cached->cache : part->out);
    if (!cached) return;
    like = cached->cache;
    flags |= IfQuantised(to, like, quantised);
  };
  add(heads.queries, params.query_heads, params.query_gain, params.query_epsilon, params.queries,
      0);
  add(heads.keys, params.key_heads, params.key_gain, params.key_epsilon, params.key_cache,
      kQuantisedKeys);
  add(heads.values, params.value_heads, params.value_gain, params.value_epsilon, params.value_cache,
      kQuantisedValues);
  EmitHeads(to, like, params, flags, "heads");
}

void Lower(Lowering& to, const ops::AttentionScores& op) {
  AttentionParams params =
      ParamsFor(to, op.queries, op.key_cache, to.ColumnsOf(op.queries), op.out);
  params.key_cache = to.Read(op.key_cache);
  EmitPlain(to, params, op.key_cache, op.out);
}

void Lower(Lowering& to, const ops::AttentionValues& op) {
  AttentionParams params = ParamsFor(to, op.weights, op.value_cache, to.ColumnsOf(op.out), op.out);
  params.value_cache = to.Read(op.value_cache);
  EmitPlain(to, params, op.value_cache, op.out);
}

// A few rows give each span a workgroup and merge the spans afterwards; many rows walk them.
void Lower(Lowering& to, const ops::Attention& op) {
  const uint rows = to.RowsOf(op.queries);
  const uint tiles = to.TablesOf(op.queries).shape.tiles;
  AttentionParams params = ParamsFor(to, op.queries, op.key_cache, to.ColumnsOf(op.out), op.out);
  params.key_cache = to.Read(op.key_cache);
  params.value_cache = to.Read(op.value_cache);
  const bool portable = to.portable() || params.head_size > kMaxMatrixHead;
  SetScoring(to, op, portable, params);

  const size_t span_bytes = sizeof(float) * params.heads * (params.head_size + 2);
  const size_t row_bytes = span_bytes * CeilDiv(params.keys, kSpanKeys);
  const Region states = to.Take(to.resources.Scratch(
      "states", std::max(row_bytes, std::min(row_bytes * kMaxSplitRows, kSplitStateBytes))));
  const bool few = rows <= kTileQueries || rows <= 4 * tiles;
  const bool split =
      few && rows <= kMaxSplitRows && span_bytes * params.spans * rows <= states.bytes;
  if (split && params.spans > 1) params.states = to.Write(states);

  const uint group = params.heads / params.cache_heads;
  Kernel kernel;
  Grid grid = {1, rows, split ? params.spans : 1};
  if (portable) {
    kernel = PortableAttention(to, params, grid);
  } else if (split) {
    kernel = {.shader = Shader::kAttentionSplit,
              .subgroup = kTeam,
              .width = params.head_size,
              .tiles = std::min(std::clamp(group, 4u, kTileQueries / 2),
                                kSplitColumns / params.head_size)};
    grid.x = params.cache_heads * CeilDiv(group, kernel.tiles);
  } else {
    kernel = {.shader = Shader::kAttentionTiled,
              .subgroup = kTeam,
              .threads = to.settings.attention_teams * kTeam,
              .width = params.head_size};
    grid = {CeilDiv(params.heads * kTeam, kernel.threads), tiles};
  }
  kernel.variant = VariantOf(to, op);
  Launch& launch = to.Emit(kernel, grid, params);
  launch.flops = 2 * FlopsOf(rows, params);
  launch.origin.reads_state = true;
  if (params.states == 0) return;

  to.Read(states);
  to.TokenRows(op.queries);
  to.Write(op.out);
  const Kernel merge = {.shader = Shader::kAttentionMerge,
                        .subgroup = static_cast<uint>(to.settings.attention_subgroup),
                        .tiles = kMergedTogether,
                        .variant = kernel.variant & (kAllKeys | kMasked | kSloped | kSunk),
                        .portable = portable};
  to.Emit(merge, {CeilDiv(to.ColumnsOf(op.out), merge.threads), rows}, params, "merge");
}

}  // namespace isofuse::vulkan
