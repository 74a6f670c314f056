#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/verifier.h"

namespace isofuse {
namespace {

// Finish reports a value without columns.
int ZeroIfTooWide(int64_t columns) {
  return std::in_range<int>(columns) ? static_cast<int>(columns) : 0;
}

Weight ChannelsLast(const Weight& filters, size_t channels) {
  const std::vector<float> stored = filters.Decode();
  std::vector<float> reordered(stored.size());
  const size_t taps = filters.columns / channels;
  for (size_t i = 0; i < stored.size(); ++i) {
    const size_t column = i % filters.columns;
    reordered[i - column + column % taps * channels + column / taps] = stored[i];
  }
  return Weight::FromFloats(filters.name, filters.rows, std::move(reordered));
}

}  // namespace

GraphBuilder::GraphBuilder(Graph graph)
    : graph_(std::move(graph)), first_added_weight_(graph_.weights.size()) {}

ValueId GraphBuilder::AddResult(const Op& op, const std::string& name, Shape shape) {
  const std::vector<ValueId> inputs = OperandsOf(op).inputs;
  return graph_.AddValue(absl::StrCat(scope_, name, ".", graph_.values.size()), shape,
                         inputs.empty() ? entry_ : graph_[inputs[0]].entry);
}

template <typename T>
ValueId GraphBuilder::Emit(T op, Shape shape, ValueId T::*result) {
  op.*result = AddResult(op, NameOf(op), shape);
  graph_.ops.emplace_back(op);
  return op.*result;
}

ValueId GraphBuilder::EmitProduct(ops::Product op, Shape shape) {
  const ValueId out = AddResult(op, NameOf(op), shape);
  op.parts[0].out = out;
  graph_.ops.emplace_back(std::move(op));
  return out;
}

void GraphBuilder::SetEntry(const std::string& name) {
  std::vector<std::string>& entries = graph_.entries;
  entry_ = static_cast<EntryId>(std::ranges::find(entries, name) - entries.begin());
  if (entry_ == std::ssize(entries)) entries.push_back(name);
}

void GraphBuilder::WriteOver(ValueId home, ValueId value) {
  graph_.values[static_cast<size_t>(value)].home = home;
}

WeightId GraphBuilder::Constant(Weight weight) {
  for (size_t i = first_added_weight_.value_or(SIZE_MAX); i < graph_.weights.size(); ++i) {
    const Weight& known = graph_.weights[i];
    if (known.name == weight.name && known.rows == weight.rows &&
        (known.data.data() == weight.data.data() || std::ranges::equal(known.data, weight.data))) {
      return static_cast<WeightId>(i);
    }
  }
  graph_.weights.push_back(std::move(weight));
  return static_cast<WeightId>(graph_.weights.size() - 1);
}

ValueId GraphBuilder::Input(int columns, Rows rows) {
  return graph_.inputs.emplace_back(
      graph_.AddValue(absl::StrCat("input.", graph_.values.size()), {rows, columns}, entry_));
}

ValueId GraphBuilder::Embed(WeightId table) {
  return Emit(ops::Embed{.table = table}, {Rows::kTokens, graph_[table].columns});
}

ValueId GraphBuilder::EmbedPositions(WeightId table, Rows rows) {
  return Emit(ops::EmbedPositions{.table = table}, {rows, graph_[table].columns});
}

ValueId GraphBuilder::SelectOutputs(ValueId x) {
  return Emit(ops::SelectOutputs{.x = x}, {Rows::kOutputs, graph_.columns(x)});
}

ValueId GraphBuilder::Add(ValueId a, ValueId b) {
  return Emit(ops::Add{.terms = {a, b}}, graph_[a].shape);
}

ValueId GraphBuilder::AddBias(ValueId x, WeightId bias) {
  return Emit(ops::AddBias{.x = x, .bias = bias}, graph_[x].shape);
}

ValueId GraphBuilder::Multiply(ValueId a, ValueId b) {
  return Emit(ops::Multiply{.a = a, .b = b}, graph_[a].shape);
}

ValueId GraphBuilder::Scale(ValueId x, float factor) {
  return Emit(ops::Scale{.x = x, .factor = factor}, graph_[x].shape);
}

ValueId GraphBuilder::Activate(ValueId x, ops::Activation activation) {
  return Emit(ops::Activate{.x = x, .activation = activation}, graph_[x].shape);
}

ValueId GraphBuilder::SoftCap(ValueId x, float cap) {
  return Emit(ops::SoftCap{.x = x, .cap = cap}, graph_[x].shape);
}

ValueId GraphBuilder::LayerNorm(ValueId x, WeightId gain, WeightId bias, float epsilon) {
  return Emit(ops::LayerNorm{.x = x, .gain = gain, .bias = bias, .epsilon = epsilon},
              graph_[x].shape);
}

ValueId GraphBuilder::RmsNorm(ValueId x, WeightId gain, float epsilon) {
  return Emit(ops::RmsNorm{.x = x, .norm = {gain, epsilon}}, graph_[x].shape);
}

ValueId GraphBuilder::Product(ValueId x, WeightId weight) {
  return EmitProduct({.input = {x}, .parts = {{{weight}}}},
                     {graph_[x].shape.rows, graph_[weight].rows});
}

ValueId GraphBuilder::Im2col(ValueId x, ops::Sweep down, ops::Sweep across) {
  const ops::Im2col op = {.x = x, .down = down, .across = across};
  return Emit(op, PatchesOf(graph_, op).value_or(graph_[x].shape));
}

ops::Route GraphBuilder::Route(ValueId logits, int slots, bool among_chosen) {
  const Shape shape = {graph_[logits].shape.rows, slots};
  const ValueId shares = AddResult(ops::Route{logits}, "shares", shape);
  Emit(ops::Route{.logits = logits, .among_chosen = among_chosen, .shares = shares}, shape,
       &ops::Route::experts);
  return std::get<ops::Route>(graph_.ops.back());
}

ValueId GraphBuilder::ExpertProduct(ValueId x, std::vector<WeightId> weights, ValueId experts) {
  const int64_t columns =
      int64_t{graph_.columns(experts)} * (weights.empty() ? 0 : graph_[weights[0]].rows);
  return EmitProduct({{x}, {{std::move(weights)}}, experts},
                     {graph_[x].shape.rows, ZeroIfTooWide(columns)});
}

ValueId GraphBuilder::MixExperts(ValueId x, ValueId shares) {
  return Emit(ops::MixExperts{.x = x, .shares = shares},
              {graph_[x].shape.rows, graph_.columns(x) / std::max(graph_.columns(shares), 1)});
}

ValueId GraphBuilder::Rope(ValueId x, ops::Rotation rotation) {
  return Emit(ops::Rope{.x = x, .rotation = rotation}, graph_[x].shape);
}

ValueId GraphBuilder::CacheWrite(ValueId x, CacheLayout layout) {
  return Emit(ops::CacheWrite{.x = x}, {Rows::CacheOf(graph_.rows(x)), graph_.columns(x), layout},
              &ops::CacheWrite::cache);
}

ValueId GraphBuilder::AttentionScores(ValueId queries, ValueId key_cache) {
  const int64_t heads = graph_.columns(queries) / std::max(graph_.cache(key_cache).head_size, 1);
  return Emit(ops::AttentionScores{.queries = queries, .key_cache = key_cache},
              {graph_.rows(queries), ZeroIfTooWide(heads * graph_.positions(key_cache))});
}

ValueId GraphBuilder::Alibi(ValueId x, WeightId slopes) {
  return Emit(ops::Alibi{.x = x, .slopes = slopes}, graph_[x].shape);
}

ValueId GraphBuilder::AddMask(ValueId x, ValueId mask) {
  return Emit(ops::AddMask{.x = x, .mask = mask}, graph_[x].shape);
}

ValueId GraphBuilder::CausalMask(ValueId x, int window) {
  return Emit(ops::CausalMask{.x = x, .window = window}, graph_[x].shape);
}

ValueId GraphBuilder::Softmax(ValueId x, int width, std::optional<WeightId> sinks) {
  return Emit(ops::Softmax{.x = x, .width = width, .sinks = sinks}, graph_[x].shape);
}

ValueId GraphBuilder::AttentionValues(ValueId weights, ValueId value_cache) {
  const int heads = graph_.columns(weights) / std::max(graph_.positions(value_cache), 1);
  return Emit(ops::AttentionValues{.weights = weights, .value_cache = value_cache},
              {graph_.rows(weights), heads * graph_.cache(value_cache).head_size});
}

ValueId GraphBuilder::Columns(ValueId x, int first, int count) {
  return Emit(ops::Columns{.x = x, .first = first}, {graph_.rows(x), count});
}

ValueId GraphBuilder::ExpertRows(WeightId table, ValueId experts) {
  return Emit(ops::ExpertRows{.table = table, .experts = experts},
              {graph_.rows(experts),
               ZeroIfTooWide(int64_t{graph_.columns(experts)} * graph_[table].columns)});
}

ValueId GraphBuilder::ShortConvolution(ValueId x, WeightId filters) {
  ops::ShortConvolution op = {.x = x, .filters = filters};
  const int64_t kept = int64_t{graph_[filters].columns - 1} * graph_.columns(x);
  op.state = AddResult(op, "convolution_state", {Rows::kRecurrent, ZeroIfTooWide(kept)});
  return Emit(op, graph_[x].shape);
}

ValueId GraphBuilder::DeltaRule(ValueId qkv, ValueId alpha, ValueId beta,
                                const ops::DeltaHeads& heads) {
  ops::DeltaRule op = {.qkv = qkv, .alpha = alpha, .beta = beta, .heads = heads};
  const int columns = ZeroIfTooWide(int64_t{heads.value_heads} * heads.head_size);
  op.state = AddResult(op, "delta_state",
                       {Rows::kRecurrent, ZeroIfTooWide(int64_t{columns} * heads.head_size)});
  return Emit(op, {graph_.rows(qkv), columns});
}

void GraphBuilder::Sample(ValueId logits) { graph_.ops.emplace_back(ops::Sample{logits}); }

ValueId GraphBuilder::Attention(ValueId queries, ValueId key_cache, ValueId value_cache,
                                const Scoring& scoring) {
  ValueId scores = Scale(AttentionScores(queries, key_cache), scoring.scale);
  if (scoring.soft_cap != 0) scores = SoftCap(scores, scoring.soft_cap);
  if (scoring.slopes) scores = Alibi(scores, *scoring.slopes);
  if (scoring.mask) scores = AddMask(scores, *scoring.mask);
  if (scoring.causal) scores = CausalMask(scores, scoring.window);
  return AttentionValues(Softmax(scores, graph_.positions(key_cache), scoring.sinks), value_cache);
}

ValueId GraphBuilder::Convolution(ValueId x, const Weight& filters, ops::Sweep down,
                                  ops::Sweep across) {
  const ValueId patches = Im2col(x, down, across);
  const bool fits = filters.columns == graph_.columns(patches) && !filters.data.empty();
  return Product(patches, Constant(fits ? ChannelsLast(filters, graph_.columns(x)) : filters));
}

absl::StatusOr<Graph> GraphBuilder::Finish() && {
  RETURN_IF_ERROR(Verify(graph_));
  return std::move(graph_);
}

}  // namespace isofuse
