#include "graph/verifier.h"

#include <string>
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
  void operator()(const ops::Silu& op) { Has(op.out, Activation(op.x)); }
  void operator()(const ops::RmsNorm& op) {
    Has(op.out, Activation(op.x));
    Normalises(op.norm, op.x);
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
    Has(op.out, PerToken(op.x));
    Rotates(op.rotation, graph_.columns(op.x));
  }
  void operator()(const ops::CacheWrite& op) { Has(op.x, Cached(op.cache)); }
  void operator()(const ops::QkvProduct& op) {
    const int head_size = graph_[op.rotation.table].columns;
    Has(op.queries, Projected(op.input, op.q));
    Rotates(op.rotation, PerToken(op.queries).columns);
    Has(op.key_cache, {Rows::kCache, Projected(op.input, op.k).columns, head_size});
    Require(Cached(op.key_cache) == Projected(op.input, op.k), "the keys do not fit their cache");
    Require(Cached(op.value_cache) == Projected(op.input, op.v),
            "the values do not fit their cache");
    Require(op.q_norm.has_value() == op.k_norm.has_value(), "only one of q and k has a norm");
    if (op.q_norm) IsVector(op.q_norm->gain, head_size);
    if (op.k_norm) IsVector(op.k_norm->gain, head_size);
  }
  void operator()(const ops::AttentionScores& op) { ScoresOf(op.queries, op.key_cache, op.out); }
  void operator()(const ops::CausalMask& op) {
    Has(op.out, PerToken(op.x));
    Require(Divides(graph_.context, graph_.columns(op.x)), "its rows are not whole contexts");
  }
  void operator()(const ops::Softmax& op) {
    Has(op.out, Activation(op.x));
    Require(Divides(op.width, graph_.columns(op.x)), "its width does not divide the row");
  }
  void operator()(const ops::AttentionValues& op) { ScoresOf(op.out, op.value_cache, op.weights); }
  void operator()(const ops::Attention& op) {
    HeadsOver(op.queries, op.key_cache);
    Has(op.value_cache, graph_[op.key_cache].shape);
    Has(op.out, Activation(op.queries));
  }
  void operator()(const ops::Sample& op) {
    Has(op.logits, {Rows::kOutputs, graph_.columns(op.logits)});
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
    Require(graph_[value].shape.rows != Rows::kCache, graph_[value].name, " is a cache");
    return graph_[value].shape;
  }

  Shape PerToken(ValueId value) {
    Has(value, {Rows::kTokens, graph_.columns(value)});
    return graph_[value].shape;
  }

  // The shape of what is written to `cache`.
  Shape Cached(ValueId cache) {
    const Shape& shape = graph_[cache].shape;
    Require(shape.rows == Rows::kCache && Divides(shape.head_size, shape.columns),
            graph_[cache].name, " is not a cache of whole heads");
    return {Rows::kTokens, shape.columns};
  }

  void IsVector(WeightId id, int columns) {
    const Weight& weight = graph_[id];
    Require(weight.rows == 1 && weight.columns == columns, weight.name, " is ", weight.rows, " x ",
            weight.columns, " where 1 x ", columns, " is needed");
  }

  void SquaresOf(ValueId x, const std::optional<ValueId>& squares) {
    if (squares) Has(*squares, {graph_[x].shape.rows, SquaresPieces(graph_.columns(x))});
  }

  void Normalises(const ops::Norm& norm, ValueId x) {
    const int group = graph_[norm.gain].columns;
    IsVector(norm.gain,
             !norm.squares && Divides(group, graph_.columns(x)) ? group : graph_.columns(x));
    SquaresOf(x, norm.squares);
  }

  Shape Projected(const ops::ProductInput& input, const ops::Projection& projection) {
    const Weight& weight = graph_[projection.weight];
    const Shape x = input.outputs_only ? PerToken(input.x) : Activation(input.x);
    Require(weight.columns == x.columns, weight.name, " has ", weight.columns,
            " columns but its input has ", x.columns);
    if (projection.bias) IsVector(*projection.bias, weight.rows);
    if (input.norm) {
      Require(input.norm->squares.has_value(), "its norm has no partial sums");
      Normalises(*input.norm, input.x);
    }
    return {input.outputs_only ? Rows::kOutputs : x.rows, weight.rows};
  }

  void Rotates(const ops::Rotation& rotation, int columns) {
    const Weight& table = graph_[rotation.table];
    Require(table.format == Format::kF32 && table.rows >= graph_.context, table.name,
            " is not F32 with a row for each position");
    Require(Divides(2, table.columns) && Divides(table.columns, columns), "heads of ",
            table.columns, " cannot be rotated in rows of ", columns);
  }

  int64_t HeadsOver(ValueId queries, ValueId cache) {
    Require(Divides(Cached(cache).columns, PerToken(queries).columns),
            "the query heads are not a multiple of the cache's heads");
    return problem_.empty() ? graph_.columns(queries) / graph_[cache].shape.head_size : 0;
  }

  void ScoresOf(ValueId queries, ValueId cache, ValueId scores) {
    Require(HeadsOver(queries, cache) * graph_.context == PerToken(scores).columns,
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

std::string ProblemWith(const Graph& graph, const Op& op, std::vector<bool>& written) {
  const Operands operands = OperandsOf(op);
  for (ValueId input : operands.inputs) {
    if (!written[static_cast<size_t>(input)]) return graph[input].name + " is not written yet";
  }
  for (ValueId output : operands.outputs) {
    if (written[static_cast<size_t>(output)]) return graph[output].name + " is written twice";
    if (graph.columns(output) <= 0) return graph[output].name + " is empty or too wide";
    written[static_cast<size_t>(output)] = true;
  }
  ShapeCheck check(graph);
  std::visit(check, op);
  return check.problem();
}

}  // namespace

absl::Status Verify(const Graph& graph) {
  if (graph.context <= 0) return absl::InvalidArgumentError("the context must be positive");
  for (const Weight& weight : graph.weights) RETURN_IF_ERROR(VerifyWeight(weight));
  std::vector<bool> written(graph.values.size());
  for (ValueId input : graph.inputs) written[static_cast<size_t>(input)] = true;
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
