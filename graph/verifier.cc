#include "graph/verifier.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graph/dump.h"
#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

bool Divides(int divisor, int value) { return divisor > 0 && value % divisor == 0; }

// Visits one op and keeps the first thing that is wrong with its shapes.
class ShapeCheck {
 public:
  explicit ShapeCheck(const Graph& graph) : graph_(graph) {}

  const std::string& problem() const { return problem_; }

  void operator()(const ops::Embed& op) {
    Has(op.out, {Rows::kTokens, graph_[op.table].columns});
    SquaresOf(op.out, op.squares);
  }
  void operator()(const ops::SelectOutputs& op) {
    Has(op.x, {Rows::kTokens, graph_.columns(op.out)});
    Has(op.out, {Rows::kOutputs, graph_.columns(op.x)});
  }
  void operator()(const ops::Add& op) {
    Require(op.terms.size() >= 2 && op.terms.size() <= ops::Add::kMaxTerms, "it has ",
            op.terms.size(), " terms");
    for (ValueId term : op.terms) Has(term, Activation(op.out));
    SquaresOf(op.out, op.squares);
    if (op.last_norm) NormalisesBySquares(*op.last_norm, op.out);
  }
  void operator()(const ops::AddBias& op) {
    Has(op.out, Activation(op.x));
    IsVector(op.bias, graph_.columns(op.x));
  }
  void operator()(const ops::Multiply& op) {
    Has(op.b, Activation(op.a));
    Has(op.out, Activation(op.a));
  }
  void operator()(const ops::Scale& op) { Has(op.out, Activation(op.x)); }
  void operator()(const ops::Activate& op) { Has(op.out, Activation(op.x)); }
  void operator()(const ops::RmsNorm& op) {
    Has(op.out, Activation(op.x));
    Normalises(op.norm, op.x);
    if (!op.addition) return;
    IsVector(op.norm.gain, graph_.columns(op.x));
    AddsTo(op.x, *op.addition);
  }
  void operator()(const ops::Product& op) {
    Has(op.out, Projected(op.input, op.projection));
    if (op.residual) Has(*op.residual, Activation(op.out));
    SquaresOf(op.out, op.squares);
  }
  void operator()(const ops::GatedProduct& op) {
    Has(op.out, Projected(op.input, op.gate));
    Has(op.out, Projected(op.input, op.up));
  }
  void operator()(const ops::Rope& op) {
    Has(op.out, graph_[op.x].shape);
    Rotates(op.rotation, op.x);
  }
  void operator()(const ops::CacheWrite& op) { Has(op.x, Cached(op.cache)); }
  void operator()(const ops::QkvProduct& op) {
    const int head_size = graph_[op.rotation.table].columns;
    Has(op.queries, Projected(op.input, op.q));
    Rotates(op.rotation, op.queries);
    Has(op.key_cache, {Rows::CacheOf(graph_.rows(op.queries)), Projected(op.input, op.k).columns,
                       head_size, graph_[op.key_cache].shape.cache_format});
    Require(Cached(op.key_cache) == Projected(op.input, op.k), "the keys do not fit their cache");
    Require(Cached(op.value_cache) == Projected(op.input, op.v),
            "the values do not fit their cache");
    Require(op.q_norm.has_value() == op.k_norm.has_value(), "only one of q and k has a norm");
    if (op.q_norm) IsVector(op.q_norm->gain, head_size);
    if (op.k_norm) IsVector(op.k_norm->gain, head_size);
  }
  void operator()(const ops::AttentionScores& op) { ScoresOf(op.queries, op.key_cache, op.out); }
  void operator()(const ops::CausalMask& op) {
    Has(op.out, Positioned(op.x));
    Require(Divides(graph_.positions(op.x), graph_.columns(op.x)),
            "its rows do not have a column for each position");
    Require(op.window >= 0, "its window is negative");
  }
  void operator()(const ops::Softmax& op) {
    Has(op.out, Activation(op.x));
    Require(Divides(op.width, graph_.columns(op.x)), "its width does not divide the row");
  }
  void operator()(const ops::AttentionValues& op) { ScoresOf(op.out, op.value_cache, op.weights); }
  void operator()(const ops::Attention& op) {
    const int heads = HeadsOver(op.queries, op.key_cache);
    Require(op.causal ? graph_.rows(op.key_cache) == Rows::CacheOf(graph_.rows(op.queries))
                      : graph_.rows(op.key_cache).fixed > 0 && op.window == 0,
            "its causal mask does not suit its cache");
    if (op.slopes) IsVector(*op.slopes, heads);
    if (op.mask) Has(*op.mask, {graph_.rows(op.queries), graph_.positions(op.key_cache)});
    Has(op.value_cache, graph_[op.key_cache].shape);
    Has(op.out, Activation(op.queries));
  }
  void operator()(const ops::Sample& op) {
    Has(op.logits, {Rows::kOutputs, graph_.columns(op.logits)});
  }
  void operator()(const ops::Im2col& op) {
    const absl::StatusOr<Shape> patches = PatchesOf(graph_, op);
    Require(patches.ok(), patches.status().message());
    if (patches.ok()) Has(op.out, *patches);
  }
  void operator()(const ops::Alibi& op) {
    Has(op.out, Positioned(op.x));
    IsVector(op.slopes, graph_[op.slopes].columns);
    Require(Divides(graph_[op.slopes].columns, graph_.columns(op.x)),
            "its slopes do not divide the row");
  }
  void operator()(const ops::AddMask& op) {
    Has(op.out, Activation(op.x));
    Has(op.mask, {graph_.rows(op.x), graph_.columns(op.mask)});
    Require(Divides(graph_.columns(op.mask), graph_.columns(op.x)),
            "its mask does not divide the row");
  }
  void operator()(const ops::SoftCap& op) {
    Has(op.out, Activation(op.x));
    Require(std::isnormal(op.cap) && op.cap > 0, "its cap is not a positive number");
  }
  void operator()(const ops::Route& op) {
    const int slots = graph_.columns(op.experts);
    Has(op.experts, {Activation(op.logits).rows, slots});
    Has(op.shares, graph_[op.experts].shape);
    Require(graph_.rows(op.logits).fixed == 0, "only tokens can be routed");
    Require(slots <= graph_.columns(op.logits), "it has more slots than experts");
  }
  void operator()(const ops::ExpertProduct& op) {
    const Shape slots = Slots(op.input, op.weights, op.experts);
    if (!op.shares) {
      Require(!op.residual && !op.squares, "it does not mix its slots");
      return Has(op.out, slots);
    }
    Has(*op.shares, graph_[op.experts].shape);
    Mixes(slots, *op.shares, op.out);
    if (op.residual) Has(*op.residual, Activation(op.out));
    SquaresOf(op.out, op.squares);
  }
  void operator()(const ops::GatedExperts& op) {
    Has(op.out, Slots(op.input, op.gates, op.experts));
    Has(op.out, Slots(op.input, op.ups, op.experts));
  }
  void operator()(const ops::MixExperts& op) { Mixes(Activation(op.x), op.shares, op.out); }
  void operator()(const ops::LayerNorm& op) {
    Has(op.out, Activation(op.x));
    IsVector(op.gain, graph_.columns(op.x));
    IsVector(op.bias, graph_.columns(op.x));
    if (op.addition) AddsTo(op.x, *op.addition);
  }
  void operator()(const ops::EmbedPositions& op) {
    const Weight& table = graph_[op.table];
    Has(op.out, {Positioned(op.out).rows, table.columns});
    Require(table.rows >= graph_.positions(op.out), table.name,
            " does not have a row for each position");
  }

 private:
  template <typename... Words>
  void Require(bool holds, const Words&... words) {
    if (!holds && problem_.empty()) problem_ = absl::StrCat(words...);
  }

  void Has(ValueId value, const Shape& expected) {
    if (graph_[value].shape == expected) return;
    Require(false, graph_[value].name, " is ", ToText(graph_[value].shape), " where ",
            ToText(expected), " is needed");
  }

  Shape Activation(ValueId value) {
    Require(!graph_.rows(value).is_cache(), graph_[value].name, " is a cache");
    return graph_[value].shape;
  }

  Shape PerToken(ValueId value) {
    Has(value, {Rows::kTokens, graph_.columns(value)});
    return graph_[value].shape;
  }

  Shape Positioned(ValueId value) {
    return graph_.rows(value).fixed > 0 ? Activation(value) : PerToken(value);
  }

  // The shape of what is written to `cache`.
  Shape Cached(ValueId cache) {
    const Shape& shape = graph_[cache].shape;
    Require(shape.rows.is_cache() && Divides(shape.head_size, shape.columns), graph_[cache].name,
            " is not a cache of whole heads");
    Require(shape.cache_format == Format::kF16 ||
                (shape.cache_format == Format::kQ8_0 && Divides(32, shape.head_size)),
            "a cache is F16, or Q8_0 with heads of a multiple of 32, not ", ToText(shape));
    return {shape.rows.fixed > 0 ? Rows::Fixed(shape.rows.fixed) : Rows::kTokens, shape.columns};
  }

  void IsVector(WeightId id, int columns) {
    const Weight& weight = graph_[id];
    Require(weight.rows == 1 && weight.columns == columns, weight.name, " is ", weight.rows, " x ",
            weight.columns, " where 1 x ", columns, " is needed");
  }

  void SquaresOf(ValueId x, const std::optional<ValueId>& squares) {
    if (squares) Has(*squares, {graph_[x].shape.rows, SquaresPieces(graph_.columns(x))});
  }

  void AddsTo(ValueId x, const ops::Addition& addition) {
    Has(addition.term, Activation(x));
    Has(addition.sum, Activation(x));
  }

  void Normalises(const ops::Norm& norm, ValueId x) {
    const int group = graph_[norm.gain].columns;
    IsVector(norm.gain,
             !norm.squares && Divides(group, graph_.columns(x)) ? group : graph_.columns(x));
    SquaresOf(x, norm.squares);
  }

  void NormalisesBySquares(const ops::Norm& norm, ValueId x) {
    Require(norm.squares.has_value(), "its norm has no partial sums");
    Normalises(norm, x);
  }

  // The shape of all slots. `experts` must come from a Route, or it could name any number.
  Shape Slots(const ops::ProductInput& input, const std::vector<WeightId>& weights,
              ValueId experts) {
    const auto chooses_among_weights = [&](const Op& op) {
      const auto* route = std::get_if<ops::Route>(&op);
      return route && route->experts == experts && graph_.columns(route->logits) == weights.size();
    };
    Require(std::ranges::any_of(graph_.ops, chooses_among_weights), "no route chooses among its ",
            weights.size(), " experts");
    if (!problem_.empty()) return {};
    const Weight& first = graph_[weights[0]];
    for (const WeightId id : weights) {
      const Weight& other = graph_[id];
      Require(other.rows == first.rows && other.columns == first.columns &&
                  other.format == first.format,
              other.name, " differs from ", first.name, " in shape or format");
    }
    const Shape x = Activation(input.x);
    const int slots = graph_.columns(experts);
    Has(experts, {x.rows, slots});
    Require(!input.outputs_only, "it cannot select rows");
    Require(
        x.columns == first.columns || (!input.norm && x.columns == int64_t{slots} * first.columns),
        first.name, " has ", first.columns, " columns but its input has ", x.columns);
    if (input.norm) NormalisesBySquares(*input.norm, input.x);
    return {x.rows, slots * first.rows};
  }

  void Mixes(const Shape& slots, ValueId shares, ValueId out) {
    Has(shares, {slots.rows, graph_.columns(shares)});
    Require(Divides(graph_.columns(shares), slots.columns), "its shares do not divide the row");
    if (problem_.empty()) Has(out, {slots.rows, slots.columns / graph_.columns(shares)});
  }

  Shape Projected(const ops::ProductInput& input, const ops::Projection& projection) {
    const Weight& weight = graph_[projection.weight];
    const Shape x = input.outputs_only ? PerToken(input.x) : Activation(input.x);
    Require(weight.columns == x.columns, weight.name, " has ", weight.columns,
            " columns but its input has ", x.columns);
    if (projection.bias) IsVector(*projection.bias, weight.rows);
    if (input.norm) NormalisesBySquares(*input.norm, input.x);
    return {input.outputs_only ? Rows::kOutputs : x.rows, weight.rows};
  }

  void Rotates(const ops::Rotation& rotation, ValueId x) {
    const int columns = Positioned(x).columns;
    const Weight& table = graph_[rotation.table];
    Require(table.format == Format::kF32 && table.rows >= graph_.positions(x), table.name,
            " is not F32 with a row for each position");
    Require(Divides(2, table.columns) && Divides(table.columns, columns), "heads of ",
            table.columns, " cannot be rotated in rows of ", columns);
  }

  int HeadsOver(ValueId queries, ValueId cache) {
    if (graph_.rows(cache).fixed == 0) PerToken(queries);
    Require(Divides(Cached(cache).columns, Positioned(queries).columns),
            "the query heads are not a multiple of the cache's heads");
    return problem_.empty() ? graph_.columns(queries) / graph_[cache].shape.head_size : 0;
  }

  void ScoresOf(ValueId queries, ValueId cache, ValueId scores) {
    Has(scores, {graph_.rows(queries), graph_.columns(scores)});
    Require(int64_t{HeadsOver(queries, cache)} * graph_.positions(cache) == graph_.columns(scores),
            graph_[scores].name, " does not have a column for each head and position");
  }

  const Graph& graph_;
  std::string problem_;
};

absl::Status VerifyWeight(const Weight& weight) {
  const FormatInfo& format = Info(weight.format);
  if (weight.rows > 0 && weight.columns > 0 && Divides(format.block_weights, weight.columns) &&
      weight.data.size() == weight.rows * weight.row_bytes()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(weight.name, ": ", weight.data.size(),
                                                 " bytes are not a ", ToText(weight), " matrix"));
}

bool HasUsableSize(const Shape& shape) {
  const int64_t rows = shape.rows.kind == Rows::Kind::kFixed ? shape.rows.fixed : 1;
  return rows > 0 && shape.columns > 0 && std::in_range<int>(rows * shape.columns);
}

// The bounds keep Sweep's arithmetic within an int.
bool Fits(const ops::Sweep& sweep) {
  const auto within = [](int value, int least) { return value >= least && value <= 1 << 14; };
  return sweep.size > 0 && sweep.size <= 1 << 30 && within(sweep.window, 1) &&
         within(sweep.stride, 1) && within(sweep.padding, 0) && within(sweep.dilation, 1) &&
         sweep.Place(0, sweep.window - 1) < sweep.size + sweep.padding;
}

std::string ProblemWith(const Graph& graph, const Op& op, std::vector<bool>& written) {
  const Operands operands = OperandsOf(op);
  for (ValueId input : operands.inputs) {
    if (!written[static_cast<size_t>(input)]) return graph[input].name + " is not written yet";
  }
  for (ValueId output : operands.outputs) {
    if (written[static_cast<size_t>(output)]) return graph[output].name + " is written twice";
    if (!HasUsableSize(graph[output].shape)) return graph[output].name + " is empty or too large";
    written[static_cast<size_t>(output)] = true;
  }
  ShapeCheck check(graph);
  std::visit(check, op);
  return check.problem();
}

}  // namespace

absl::StatusOr<Shape> PatchesOf(const Graph& graph, const ops::Im2col& op) {
  if (!Fits(op.down) || !Fits(op.across)) {
    return absl::InvalidArgumentError(
        "its window does not fit the padded image, or a setting is out of range");
  }
  const Shape& x = graph[op.x].shape;
  const int64_t pixels = int64_t{op.down.size} * op.across.size;
  if (x.rows.kind != Rows::Kind::kFixed || x.rows.fixed % pixels != 0) {
    return absl::InvalidArgumentError(absl::StrCat(ToText(x), " is not images of ", op.down.size,
                                                   " x ", op.across.size, " pixels"));
  }
  const int64_t images = x.rows.fixed / pixels;
  const int64_t rows = images * op.down.steps() * op.across.steps();
  const int64_t columns = int64_t{x.columns} * op.down.window * op.across.window;
  if (!std::in_range<int>(rows) || !std::in_range<int>(columns))
    return absl::InvalidArgumentError("its result is too large");
  return Shape{Rows::Fixed(static_cast<int>(rows)), static_cast<int>(columns)};
}

absl::Status Verify(const Graph& graph) {
  if (graph.context <= 0) return absl::InvalidArgumentError("the context must be positive");
  for (const Weight& weight : graph.weights) RETURN_IF_ERROR(VerifyWeight(weight));
  std::vector<bool> written(graph.values.size());
  for (ValueId input : graph.inputs) {
    if (!HasUsableSize(graph[input].shape))
      return absl::InvalidArgumentError(graph[input].name + " is empty or too large");
    written[static_cast<size_t>(input)] = true;
  }
  for (const Op& op : graph.ops) {
    if (const std::string problem = ProblemWith(graph, op, written); !problem.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(NameOf(op), ": ", problem));
    }
  }
  for (ValueId output : graph.outputs) {
    if (!written[static_cast<size_t>(output)]) {
      return absl::InvalidArgumentError(graph[output].name + " is never written");
    }
  }
  return absl::OkStatus();
}

}  // namespace isofuse
