#include "graph/verifier.h"

#include <algorithm>
#include <cmath>
#include <set>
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
    if (op.times) Has(*op.times, Activation(op.x));
    Require(!op.times || (!op.addition && !op.norm.squares), "it is fused in two ways");
    if (!op.addition) return;
    IsVector(op.norm.gain, graph_.columns(op.x));
    AddsTo(op.x, *op.addition);
  }
  void operator()(const ops::Product& op) {
    Require(!op.parts.empty(), "it has no parts");
    if (op.input.norm) NormalisesBySquares(*op.input.norm, op.input.x);
    std::optional<Shape> gate;  // The result of the part before, if that stored nothing.
    for (const ops::Part& part : op.parts) {
      Shape result = Sums(op, part);
      if (!problem_.empty()) return;
      Require(gate.has_value() == (part.Find<ops::stage::Gate>() != nullptr) &&
                  gate.value_or(result) == result,
              "a gate does not match its partner");
      for (const ops::Stage& stage : part.stages) {
        std::visit([&](const auto& typed) { Passes(typed, op, part, result); }, stage);
      }
      if (part.out) Has(*part.out, result);
      gate = part.out || part.Find<ops::stage::Cache>() ? std::nullopt : std::optional(result);
    }
    Require(!gate, "its last part stores nothing");
  }
  void operator()(const ops::Rope& op) {
    Has(op.out, graph_[op.x].shape);
    Rotates(op.rotation, graph_[op.x].shape);
  }
  void operator()(const ops::CacheWrite& op) { Has(op.x, Cached(op.cache)); }
  void operator()(const ops::AttentionScores& op) {
    Holds(op.key_cache, CacheRole::kKeys);
    ScoresOf(op.queries, op.key_cache, op.out);
  }
  void operator()(const ops::CausalMask& op) {
    Has(op.out, Positioned(op.x));
    Require(Divides(graph_.positions(op.x), graph_.columns(op.x)),
            "its rows do not have a column for each position");
    Require(op.window >= 0, "its window is negative");
  }
  void operator()(const ops::Softmax& op) {
    Has(op.out, Activation(op.x));
    Require(Divides(op.width, graph_.columns(op.x)), "its width does not divide the row");
    if (op.sinks && problem_.empty()) IsVector(*op.sinks, graph_.columns(op.x) / op.width);
  }
  void operator()(const ops::AttentionValues& op) {
    Holds(op.value_cache, CacheRole::kValues);
    ScoresOf(op.out, op.value_cache, op.weights);
  }
  void operator()(const ops::Attention& op) {
    const int heads = HeadsOver(op.queries, op.key_cache);
    Require(op.causal ? graph_.rows(op.key_cache) == Rows::CacheOf(graph_.rows(op.queries))
                      : graph_.rows(op.key_cache).fixed > 0 && op.window == 0,
            "its causal mask does not suit its cache");
    if (op.slopes) IsVector(*op.slopes, heads);
    if (op.sinks) IsVector(*op.sinks, heads);
    if (op.mask) Has(*op.mask, {graph_.rows(op.queries), graph_.positions(op.key_cache)});
    const auto& [rows, columns, keys] = graph_[op.key_cache].shape;
    Holds(op.key_cache, CacheRole::kKeys);
    Has(op.value_cache, {rows, columns, keys.As(CacheRole::kValues)});
    Require(keys.window == 0 || (op.window > 0 && op.window <= keys.window),
            "it looks further back than its cache reaches");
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
    Require(!graph_.bidirectional, "a bidirectional graph has no distances between tokens");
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
  void operator()(const ops::MixExperts& op) { Has(op.out, Mixed(Activation(op.x), op.shares)); }
  void operator()(const ops::ExpertRows& op) {
    const Weight& table = graph_[op.table];
    const Rows rows = graph_.rows(op.experts);
    Has(op.out, {rows, Slots(op.experts, table.rows, rows) * table.columns});
  }
  void operator()(const ops::Columns& op) {
    Has(op.out, {Activation(op.x).rows, graph_.columns(op.out)});
    Require(op.first >= 0 && graph_.columns(op.out) <= graph_.columns(op.x) - op.first,
            "its columns are not within the row");
  }
  void operator()(const ops::ShortConvolution& op) {
    const int taps = graph_[op.filters].columns;
    Has(op.out, PerToken(op.x));
    Require(taps >= 2 && taps <= ops::ShortConvolution::kMaxTaps, "it has ", taps,
            " taps, not 2 to ", ops::ShortConvolution::kMaxTaps);
    IsMatrix(op.filters, graph_.columns(op.x), taps);
    if (problem_.empty()) Has(op.state, {Rows::kRecurrent, (taps - 1) * graph_.columns(op.x)});
  }
  void operator()(const ops::DeltaRule& op) {
    const auto& [keys, values, size, tiled, rates, bias] = op.heads;
    Require(size > 0 && values > 0 && Divides(keys, values),
            "its key heads do not divide its value heads");
    Require(PerToken(op.qkv).columns == (int64_t{2} * keys + values) * size, graph_[op.qkv].name,
            " does not have a column for each of its heads' numbers");
    if (!problem_.empty()) return;
    for (const ValueId gate : {op.alpha, op.beta}) Has(gate, {Rows::kTokens, values});
    for (const WeightId vector : {rates, bias}) IsVector(vector, values);
    Has(op.out, {Rows::kTokens, values * size});
    Has(op.state, {Rows::kRecurrent, values * size * size});
  }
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
    Require(!graph_.rows(value).is_cache() && graph_.rows(value) != Rows::kRecurrent,
            graph_[value].name, " is not an activation");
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
    Require(shape.rows.is_cache() && Divides(shape.cache.head_size, shape.columns),
            graph_[cache].name, " is not a cache of whole heads");
    Require(shape.cache.format == Format::kF16 ||
                (shape.cache.format == Format::kQ8_0 && Divides(32, shape.cache.head_size)),
            "a cache is F16, or Q8_0 with heads of a multiple of 32, not ", ToText(shape));
    Require(shape.rows.fixed > 0 ? shape.cache.window == 0
                                 : shape.cache.window >= 0 && !shape.cache.lasting,
            "only tokens have a window, and only fixed rows need to last");
    return {shape.rows.fixed > 0 ? Rows::Fixed(shape.rows.fixed) : Rows::kTokens, shape.columns};
  }

  void Holds(ValueId cache, CacheRole role) {
    Require(graph_.cache(cache).role == role, graph_[cache].name, " does not hold ",
            role == CacheRole::kKeys ? "keys" : "values");
  }

  void IsMatrix(WeightId id, int rows, int columns) {
    const Weight& weight = graph_[id];
    Require(weight.rows == rows && weight.columns == columns, weight.name, " is ", weight.rows,
            " x ", weight.columns, " where ", rows, " x ", columns, " is needed");
  }

  void IsVector(WeightId id, int columns) { IsMatrix(id, 1, columns); }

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

  // The shape of a part's result before its stages.
  Shape Sums(const ops::Product& op, const ops::Part& part) {
    const Shape x = op.input.outputs_only ? PerToken(op.input.x) : Activation(op.input.x);
    const int slots = op.experts ? Slots(*op.experts, part.weights.size(), x.rows) : 1;
    Require(!op.experts || !op.input.outputs_only, "it cannot select rows");
    Require(op.experts || part.weights.size() == 1, "it has several weights but no experts");
    if (!problem_.empty()) return {};
    const Weight& first = graph_[part.weights[0]];
    for (const WeightId id : part.weights) {
      const Weight& other = graph_[id];
      Require(other.rows == first.rows && other.columns == first.columns &&
                  other.format == first.format,
              other.name, " differs from ", first.name, " in shape or format");
    }
    Require(x.columns == first.columns ||
                (!op.input.norm && x.columns == int64_t{slots} * first.columns),
            first.name, " has ", first.columns, " columns but its input has ", x.columns);
    return {op.input.outputs_only ? Rows::kOutputs : x.rows, slots * first.rows};
  }

  // The experts must come from a Route, or they could be any number.
  int Slots(ValueId experts, size_t count, Rows rows) {
    const auto chooses_among_them = [&](const Op& op) {
      const auto* route = std::get_if<ops::Route>(&op);
      return route && route->experts == experts && graph_.columns(route->logits) == count;
    };
    Require(std::ranges::any_of(graph_.ops, chooses_among_them), "no route chooses among its ",
            count, " experts");
    Has(experts, {rows, graph_.columns(experts)});
    return graph_.columns(experts);
  }

  // Checks one stage, and leaves in `result` the shape that it gives.
  template <typename Kind>
  void Passes(const Kind& stage, const ops::Product& op, const ops::Part& part, Shape& result) {
    namespace kinds = ops::stage;
    [[maybe_unused]] const bool last = std::holds_alternative<Kind>(part.stages.back());
    [[maybe_unused]] const int head_size = graph_.head_size(op);
    if constexpr (std::is_same_v<Kind, kinds::Bias>) {
      IsMatrix(stage.bias, static_cast<int>(part.weights.size()), graph_[part.weights[0]].rows);
    } else if constexpr (std::is_same_v<Kind, kinds::HeadNorm>) {
      IsVector(stage.norm.gain, head_size);
      Require(!stage.norm.squares && Divides(head_size, result.columns),
              "its norm is not by heads");
    } else if constexpr (std::is_same_v<Kind, kinds::Rotate>) {
      Rotates(stage.rotation, result);
      Require(graph_.head_size(stage.rotation) == head_size, "its heads are of two sizes");
    } else if constexpr (std::is_same_v<Kind, kinds::Mix>) {
      Require(graph_.columns(stage.shares) == (op.experts ? graph_.columns(*op.experts) : 1),
              "its shares are not one for each slot");
      result = Mixed(result, stage.shares);
    } else if constexpr (std::is_same_v<Kind, kinds::Residual>) {
      Has(stage.term, result);
    } else if constexpr (std::is_same_v<Kind, kinds::Squares>) {
      Require(last && part.out, "its squares are not those of its result");
      Has(stage.squares, {result.rows, SquaresPieces(result.columns)});
    } else if constexpr (std::is_same_v<Kind, kinds::Cache>) {
      Require(last && !part.out && Cached(stage.cache) == result,
              "its result does not fit its cache");
      Require(graph_.cache(stage.cache).head_size == head_size, "its heads are of two sizes");
    } else {
      static_assert(std::is_same_v<Kind, kinds::Activate> || std::is_same_v<Kind, kinds::Gate>);
    }
  }

  Shape Mixed(const Shape& slots, ValueId shares) {
    Has(shares, {slots.rows, graph_.columns(shares)});
    Require(Divides(graph_.columns(shares), slots.columns), "its shares do not divide the row");
    return {slots.rows, problem_.empty() ? slots.columns / graph_.columns(shares) : 0};
  }

  void Rotates(const ops::Rotation& rotation, const Shape& x) {
    const Weight& table = graph_[rotation.table];
    Require(x.rows == Rows::kTokens || x.rows.kind == Rows::Kind::kFixed,
            "its rows have no positions");
    Require(table.format == Format::kF32 &&
                table.rows >= (x.rows.fixed > 0 ? x.rows.fixed : graph_.context),
            table.name, " is not F32 with a row for each position");
    const int size = graph_.head_size(rotation);
    Require(Divides(2, table.columns) && rotation.repeats >= 0 && Divides(size, x.columns),
            "heads of ", size, " cannot be rotated in rows of ", x.columns);
  }

  int HeadsOver(ValueId queries, ValueId cache) {
    if (graph_[cache].shape.is_state()) PerToken(queries);
    Require(Divides(Cached(cache).columns, Positioned(queries).columns),
            "the query heads are not a multiple of the cache's heads");
    return problem_.empty() ? graph_.columns(queries) / graph_.cache(cache).head_size : 0;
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
  if (!weight.HasValidScales()) {
    return absl::InvalidArgumentError(absl::StrCat(
        weight.name, ": a ", ToText(weight), " matrix cannot have ", weight.scales.values->size(),
        " scales for patches of ", weight.scales.rows, " x ", weight.scales.columns));
  }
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

bool CanBeWrittenOver(const Graph& graph, ValueId home, const Shape& shape) {
  return graph[home].shape == shape && !graph[home].home &&
         (shape.is_state() || std::ranges::count(graph.inputs, home) > 0);
}

std::string ProblemWith(const Graph& graph, const Op& op, std::vector<bool>& written) {
  const Operands operands = OperandsOf(op);
  const EntryId entry = graph[Graph::Domain(op)].entry;
  for (ValueId input : operands.inputs) {
    if (!written[static_cast<size_t>(input)]) return graph[input].name + " is not written yet";
    if (graph[input].entry != entry && !graph[input].shape.is_state())
      return graph[input].name + " is of another entry point";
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
  std::set<std::pair<EntryId, bool>> kinds;
  for (const Value& value : graph.values) {
    if (kinds.contains({value.entry, value.shape.rows.fixed == 0})) {
      return absl::InvalidArgumentError("an entry point has either tokens or fixed rows, not both");
    }
    kinds.insert({value.entry, value.shape.rows.fixed > 0});
    if (value.home && !CanBeWrittenOver(graph, *value.home, value.shape)) {
      return absl::InvalidArgumentError(value.name + " cannot be written over " +
                                        graph[*value.home].name);
    }
    const auto& [rows, columns, cache] = value.shape;
    if (graph.bidirectional && (rows.fixed > 0 || rows == Rows::kRecurrent || cache.window > 0)) {
      return absl::InvalidArgumentError(
          "a bidirectional graph has no fixed rows, recurrent state or windows");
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
