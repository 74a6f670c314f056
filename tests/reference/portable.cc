#include "tests/reference/portable.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <variant>

#include "backends/common/portable.h"
#include "graph/plan/reductions.h"
#include "tests/reference/portable_rows.h"

namespace isofuse::reference {
namespace {

using exact::Floats;
using exact::View;

Floats Plus(Floats a, View b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

Floats Times(Floats a, View b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies());
  return a;
}

Floats Activate(ops::Activation activation, Floats x) {
  for (float& number : x) number = exact::Activated(activation, number);
  return x;
}

void Append(View more, Floats& row) { row.insert(row.end(), more.begin(), more.end()); }

// Attention over some of the keys.
struct Attended {
  void Merge(const Attended& later) {
    if (later.peak == -HUGE_VALF) return;
    const Attended low = later.peak > peak ? std::exchange(*this, later) : later;
    const float decay = portable::Exp(low.peak - peak);
    for (size_t i = 0; i < values.size(); ++i) values[i] += low.values[i] * decay;
    weight += low.weight * decay;
  }

  Floats values;
  float weight = 0;
  float peak = -HUGE_VALF;
};

class PortableInterpreter {
 public:
  PortableInterpreter(const Graph& graph, const Sequence& sequence)
      : graph_(graph), sequence_(sequence), values_(sequence.inputs) {}

  std::map<ValueId, Table> Run() && {
    for (const Op& op : graph_.ops) std::visit(*this, op);
    return std::move(values_);
  }

  // The others move numbers or round each once, for which float64 gives the same.
  template <typename Plain>
  void operator()(const Plain& op) {
    InterpretOp(graph_, sequence_, op, values_);
    for (const ValueId out : OperandsOf(op).outputs) {
      for (Row& row : values_[out]) std::ranges::copy(Floats(row.begin(), row.end()), row.begin());
    }
  }

  void operator()(const ops::Embed& op) {
    InterpretOp(graph_, sequence_, op, values_);
    WriteSquares(op.out, op.squares);
  }

  void operator()(const ops::Add& op) {
    Map(op.terms[0], op.out, [&](Floats sum, int row) {
      for (size_t i = 1; i < op.terms.size(); ++i) {
        const Floats term = At(op.terms[i], row);
        sum = Plus(sum, i + 1 == op.terms.size() ? Normalise(term, op.last_norm, row) : term);
      }
      return Times(sum, Floats(sum.size(), op.factor.value_or(1)));
    });
    WriteSquares(op.out, op.squares);
  }

  void operator()(const ops::Activate& op) {
    Map(op.x, op.out, [&](const Floats& x, int /*row*/) { return Activate(op.activation, x); });
  }

  void operator()(const ops::SoftCap& op) {
    Map(op.x, op.out, [&](Floats x, int /*row*/) {
      for (float& number : x) number = exact::Capped(number, op.cap);
      return x;
    });
  }

  void operator()(const ops::RmsNorm& op) {
    Map(Added(op.x, op.addition), op.out, [&](const Floats& x, int row) {
      const Floats out = Normalise(x, op.norm, row);
      return op.times ? Times(out, At(*op.times, row)) : out;
    });
  }

  void operator()(const ops::LayerNorm& op) {
    Map(Added(op.x, op.addition), op.out, [&](const Floats& x, int /*row*/) {
      return Plus(exact::Normalised(exact::Centred(x), {}, At(op.gain), op.epsilon), At(op.bias));
    });
  }

  void operator()(const ops::Rope& op) {
    Map(op.x, op.out, [&](const Floats& x, int row) { return Rotate(op.rotation, x, row); });
  }

  void operator()(const ops::Product& op) {
    std::vector<Floats> inputs;
    for (int row = 0; row < std::ssize(values_[op.input.x]); ++row) {
      if (!op.input.outputs_only || std::ranges::binary_search(sequence_.wanted, row))
        inputs.push_back(Normalise(At(op.input.x, row), op.input.norm, row));
    }
    std::vector<Floats> before(inputs.size());
    for (const ops::Part& part : op.parts) {
      std::vector<Floats> sums = op.experts ? ByExperts(inputs, part, *op.experts)
                                            : exact::Product(inputs, graph_[part.weights[0]]);
      for (int row = 0; row < std::ssize(sums); ++row) {
        const Stages stages = {*this, op, row, before[row], sums[row]};
        for (const ops::Stage& stage : part.stages) std::visit(stages, stage);
        if (part.out) Put(*part.out, sums[row]);
      }
      if (const auto* stage = part.Find<ops::stage::Cache>())
        (*this)(ops::CacheWrite{stage->cache, stage->cache});
      before = std::move(sums);
    }
  }

  void operator()(const ops::Route& op) {
    InterpretOp(graph_, sequence_, op, values_);
    Map(op.experts, op.shares, [&](const Floats& experts, int row) {
      const Floats all = op.among_chosen ? At(op.logits, row) : exact::Softmax(At(op.logits, row));
      Floats chosen;
      for (const float expert : experts) chosen.push_back(all[static_cast<size_t>(expert)]);
      return op.among_chosen ? exact::Softmax(chosen) : chosen;
    });
  }

  void operator()(const ops::MixExperts& op) {
    Map(op.x, op.out, [&](const Floats& x, int row) { return Mix(x, At(op.shares, row)); });
  }

  void operator()(const ops::AttentionScores& op) {
    const int size = graph_.cache(op.key_cache).head_size;
    Map(op.queries, op.out, [&](const Floats& queries, int row) {
      Floats out(graph_.columns(op.out));
      ForEachCached(op.key_cache, op.queries, row, [&](int head, int key, int i, float number) {
        out[head * graph_.positions(op.key_cache) + key] += queries[head * size + i] * number;
      });
      return out;
    });
  }

  void operator()(const ops::Alibi& op) {
    const Floats slopes = At(op.slopes);
    const int keys = graph_.columns(op.x) / static_cast<int>(slopes.size());
    Map(op.x, op.out, [&](Floats x, int row) {
      for (int i = 0; i < std::ssize(x); ++i)
        x[i] -= slopes[i / keys] * static_cast<float>(std::abs(row - i % keys));
      return x;
    });
  }

  void operator()(const ops::Softmax& op) {
    Map(op.x, op.out, [&](const Floats& x, int /*row*/) {
      Floats out;
      for (size_t first = 0; first < x.size(); first += op.width) {
        Floats group(&x[first], &x[first] + op.width);
        if (op.sinks) group.push_back(At(*op.sinks)[first / op.width]);
        Append(View(exact::Softmax(group)).first(op.width), out);
      }
      return out;
    });
  }

  void operator()(const ops::AttentionValues& op) {
    const int size = graph_.cache(op.value_cache).head_size;
    Map(op.weights, op.out, [&](const Floats& weights, int row) {
      Floats out(graph_.columns(op.out));
      ForEachCached(op.value_cache, op.out, row, [&](int head, int key, int i, float number) {
        out[head * size + i] += weights[head * graph_.positions(op.value_cache) + key] * number;
      });
      return out;
    });
  }

  void operator()(const ops::Attention& op) {
    const int size = graph_.cache(op.key_cache).head_size;
    Map(op.queries, op.out, [&](const Floats& queries, int row) {
      Floats out;
      for (int head = 0; head * size < std::ssize(queries); ++head) {
        const Floats scores = Scores(op, queries, head, row);
        Attended all = {Floats(size)};
        for (int first = 0; first < std::ssize(scores); first += kAttentionSpan) {
          Attended span = {Floats(size)};
          const int end = std::min<int>(first + kAttentionSpan, std::ssize(scores));
          for (int key = first; key < end; key += kAttentionPiece)
            span.Merge(
                Piece(op, head, key, View(&scores[key], std::min(kAttentionPiece, end - key))));
          all.Merge(span);
        }
        if (op.sinks && all.weight != 0)
          all.weight += portable::Exp(At(*op.sinks)[head] - all.peak);
        const float factor = all.weight == 0 ? 0 : portable::Reciprocal(all.weight);
        Append(Times(all.values, Floats(size, factor)), out);
      }
      return out;
    });
  }

  void operator()(const ops::ShortConvolution& op) {
    const Floats filters = graph_[op.filters].Decode();
    const int taps = graph_[op.filters].columns;
    Map(op.x, op.out, [&](const Floats& x, int row) {
      Floats sums(x.size());
      for (int tap = std::max(taps - 1 - row, 0); tap < taps; ++tap) {
        const Floats input = At(op.x, row - (taps - 1) + tap);
        for (size_t i = 0; i < x.size(); ++i) sums[i] += filters[i * taps + tap] * input[i];
      }
      return op.activate ? Activate(op.activate->activation, sums) : sums;
    });
  }

  void operator()(const ops::DeltaRule& op) {
    const ops::DeltaHeads& heads = op.heads;
    const size_t size = heads.head_size;
    std::vector<Floats> columns(heads.value_heads * size, Floats(size));
    Map(op.qkv, op.out, [&](const Floats& qkv, int row) {
      const auto with_length = [&](int head, float length) {
        const View x = View(qkv).subspan(head * size, size);
        const float squares = exact::SumOfSquares(x) + ops::DeltaRule::kEpsilon;
        return Times(Floats(size, length * portable::InverseRoot(squares)), x);
      };
      Floats out;
      for (int head = 0; head < heads.value_heads; ++head) {
        const Floats query =
            with_length(heads.KeyHeadOf(head), 1 / std::sqrt(static_cast<float>(size)));
        const Floats key = with_length(heads.key_heads + heads.KeyHeadOf(head), 1);
        const float alpha = At(op.alpha, row)[head] + At(heads.bias)[head];
        const float decay = portable::Exp(At(heads.rates)[head] * portable::Softplus(alpha));
        const float strength = portable::Gated(1, At(op.beta, row)[head]);
        for (size_t i = head * size; i < (head + 1) * size; ++i) {
          Floats& column = columns[i];
          const float known = std::inner_product(key.begin(), key.end(), column.begin(), 0.0f);
          const float change = (qkv[2 * size * heads.key_heads + i] - decay * known) * strength;
          for (size_t j = 0; j < size; ++j) column[j] = decay * column[j] + key[j] * change;
          out.push_back(std::inner_product(query.begin(), query.end(), column.begin(), 0.0f));
        }
      }
      return out;
    });
  }

 private:
  // Of one row of a product.
  struct Stages {
    void operator()(const ops::stage::Bias& stage) const {
      Floats bias;
      for (const float expert : op.experts ? self.At(*op.experts, row) : Floats{0})
        Append(self.At(stage.bias, static_cast<int>(expert)), bias);
      x = Plus(x, bias);
    }
    void operator()(const ops::stage::Activate& stage) const { x = Activate(stage.activation, x); }
    void operator()(const ops::stage::Gate& /*stage*/) const { x = Times(x, gate); }
    void operator()(const ops::stage::HeadNorm& stage) const {
      x = self.Normalise(x, stage.norm, row);
    }
    void operator()(const ops::stage::Rotate& stage) const {
      x = self.Rotate(stage.rotation, x, row);
    }
    void operator()(const ops::stage::Mix& stage) const { x = Mix(x, self.At(stage.shares, row)); }
    void operator()(const ops::stage::Residual& stage) const {
      x = Plus(x, self.At(stage.term, row));
    }
    void operator()(const ops::stage::Squares& stage) const {
      self.Put(stage.squares, exact::Squares(x));
    }
    void operator()(const ops::stage::Cache& stage) const { self.Put(stage.cache, x); }

    PortableInterpreter& self;
    const ops::Product& op;
    int row;
    const Floats& gate;
    Floats& x;
  };

  Floats At(ValueId id, int row) { return {values_[id][row].begin(), values_[id][row].end()}; }

  Floats At(WeightId id, int row = 0) const {
    Floats decoded(graph_[id].columns);
    graph_[id].DecodeRow(row, decoded);
    return decoded;
  }

  void Put(ValueId id, const Floats& row) { values_[id].emplace_back(row.begin(), row.end()); }

  // Each row of out = function(that of x, its number).
  template <typename Function>
  void Map(ValueId x, ValueId out, Function function) {
    values_[out].clear();
    for (int row = 0; row < std::ssize(values_[x]); ++row) Put(out, function(At(x, row), row));
  }

  void WriteSquares(ValueId x, std::optional<ValueId> squares) {
    if (squares) Map(x, *squares, [](View row, int /*number*/) { return exact::Squares(row); });
  }

  ValueId Added(ValueId x, const std::optional<ops::Addition>& addition) {
    if (!addition) return x;
    (*this)(ops::Add{{x, addition->term}, addition->sum});
    return addition->sum;
  }

  Floats Normalise(const Floats& x, const std::optional<ops::Norm>& norm, int row) {
    if (!norm) return x;
    return exact::Normalised(x, norm->squares ? At(*norm->squares, row) : Floats(), At(norm->gain),
                             norm->epsilon);
  }

  Floats Rotate(const ops::Rotation& rotation, Floats x, int position) const {
    const Floats turns = At(rotation.table, position);
    const size_t pairs = turns.size() / 2 + rotation.repeats;
    const bool halves = rotation.pairing == ops::Pairing::kHalves;
    for (size_t pair = 0; pair < x.size() / 2; ++pair) {
      const size_t first = halves ? pair + pair / pairs * pairs : 2 * pair;
      float& a = x[first];
      float& b = x[first + (halves ? pairs : 1)];
      const float* turn = &turns[std::min(pair % pairs * 2, turns.size() - 2)];
      std::tie(a, b) = std::pair(a * turn[0] - b * turn[1], b * turn[0] + a * turn[1]);
    }
    return x;
  }

  static Floats Mix(View slots, View shares) {
    Floats out(slots.size() / shares.size());
    for (size_t i = 0; i < slots.size(); ++i)
      out[i % out.size()] += slots[i] * shares[i / out.size()];
    return out;
  }

  std::vector<Floats> ByExperts(const std::vector<Floats>& inputs, const ops::Part& part,
                                ValueId experts) {
    std::vector<Floats> out(inputs.size());
    for (int row = 0; row < std::ssize(inputs); ++row) {
      for (size_t first = 0; const float expert : At(experts, row)) {
        const Weight& weight = graph_[part.weights[static_cast<size_t>(expert)]];
        const float* x = &inputs[row][first % inputs[row].size()];
        Append(exact::Product({Floats(x, x + weight.columns)}, weight)[0], out[row]);
        first += weight.columns;
      }
    }
    return out;
  }

  int LastSeenBy(int row) const {
    return graph_.bidirectional ? static_cast<int>(sequence_.tokens.size()) - 1 : row;
  }

  float Cached(ValueId cache, ValueId queries, int head, int key, int i) {
    const int group = graph_.columns(queries) / graph_.columns(cache);
    return static_cast<float>(
        values_[cache][key][head / group * graph_.cache(cache).head_size + i]);
  }

  // Calls visit(query head, key, column, number) for all that is within a row's reach.
  template <typename Visit>
  void ForEachCached(ValueId cache, ValueId queries, int row, Visit visit) {
    const CacheLayout& layout = graph_.cache(cache);
    const int end = graph_.rows(cache).fixed > 0 ? graph_.rows(cache).fixed : LastSeenBy(row) + 1;
    for (int head = 0; head < graph_.columns(queries) / layout.head_size; ++head) {
      for (int key = layout.window > 0 ? std::max(end - layout.window, 0) : 0; key < end; ++key) {
        for (int i = 0; i < layout.head_size; ++i)
          visit(head, key, i, Cached(cache, queries, head, key, i));
      }
    }
  }

  // Up to the last key that the row sees.
  Floats Scores(const ops::Attention& op, View queries, int head, int row) {
    const int size = graph_.cache(op.key_cache).head_size;
    const int end = op.causal ? LastSeenBy(row) + 1 : graph_.rows(op.key_cache).fixed;
    const float slope = op.slopes ? At(*op.slopes)[head] : 0;
    const Floats mask = op.mask ? At(*op.mask, row) : Floats(end);
    Floats scores(end, -HUGE_VALF);
    for (int key = op.window > 0 ? std::max(end - op.window, 0) : 0; key < end; ++key) {
      float score = 0;
      for (int i = 0; i < size; ++i)
        score += portable::Short(queries[head * size + i]) *
                 Cached(op.key_cache, op.queries, head, key, i);
      score *= op.scale;
      if (op.soft_cap > 0) score = exact::Capped(score, op.soft_cap);
      scores[key] = score - slope * static_cast<float>(std::abs(row - key)) + mask[key];
    }
    return scores;
  }

  Attended Piece(const ops::Attention& op, int head, int key, View scores) {
    Attended piece = {Floats(graph_.cache(op.value_cache).head_size), 0, std::ranges::max(scores)};
    Floats weights;
    for (const float score : scores) {
      weights.push_back(portable::Short(portable::Exp(score - piece.peak)));
      for (int i = 0; float& value : piece.values)
        value += weights.back() * Cached(op.value_cache, op.queries, head, key, i++);
      ++key;
    }
    piece.weight = exact::RowSum(weights);
    return piece;
  }

  const Graph& graph_;
  const Sequence& sequence_;
  std::map<ValueId, Table> values_;
};

}  // namespace

std::map<ValueId, Table> InterpretPortably(const Graph& graph, const Sequence& sequence) {
  return PortableInterpreter(graph, sequence).Run();
}

}  // namespace isofuse::reference
