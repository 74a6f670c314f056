#include "tests/reference/interpreter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <variant>

namespace isofuse::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double Dot(const double* a, const double* b, int size) {
  return std::transform_reduce(a, a + size, b, 0.0);
}

double RoundedToHalf(double value) {
  const double clamped = std::clamp(value, -65504.0, 65504.0);
  const double unit = std::ldexp(1.0, std::max(std::ilogb(clamped), -14) - 10);
  return std::nearbyint(clamped / unit) * unit;
}

double Activated(ops::Activation activation, double x) {
  switch (activation) {
    case ops::Activation::kSilu:
      return x / (1 + std::exp(-x));
    case ops::Activation::kGelu:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case ops::Activation::kExactGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case ops::Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case ops::Activation::kClampedSilu:
      return std::min(x, 7.0) / (1 + std::exp(-1.702 * std::min(x, 7.0)));
    case ops::Activation::kClampedPlusOne:
      return std::clamp(x, -7.0, 7.0) + 1;
    case ops::Activation::kRelu:
      break;
  }
  return std::max(x, 0.0);
}

void Softmax(std::span<double> group) {
  const double peak = std::ranges::max(group);
  for (double& x : group) x = x == -kInfinity ? 0 : std::exp(x - peak);
  const double total = std::max(1.0, std::reduce(group.begin(), group.end()));
  for (double& x : group) x /= total;
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const Sequence& sequence, std::map<ValueId, Table>& values)
      : graph_(graph), sequence_(sequence), values_(values) {}

  void operator()(const ops::Embed& op) {
    for (const TokenId token : sequence_.tokens) values_[op.out].push_back(RowOf(op.table, token));
  }

  void operator()(const ops::EmbedPositions& op) {
    const int fixed = graph_.rows(op.out).fixed;
    for (int position = 0; position < (fixed > 0 ? fixed : std::ssize(sequence_.tokens));
         ++position)
      values_[op.out].push_back(RowOf(op.table, position));
  }

  void operator()(const ops::SelectOutputs& op) {
    Table& out = values_[op.out];
    for (const int position : sequence_.wanted) out.push_back(values_[op.x][position]);
  }

  void operator()(const ops::Add& op) {
    const Table& b = values_[op.terms.at(1)];
    Map(op.terms[0], op.out, [&](double a, int row, int column) { return a + b[row][column]; });
  }

  void operator()(const ops::AddBias& op) {
    const Row bias = RowOf(op.bias, 0);
    Map(op.x, op.out, [&](double x, int /*row*/, int column) { return x + bias[column]; });
  }

  void operator()(const ops::Multiply& op) {
    const Table& b = values_[op.b];
    Map(op.a, op.out, [&](double a, int row, int column) { return a * b[row][column]; });
  }

  void operator()(const ops::Scale& op) {
    Map(op.x, op.out, [&](double x, auto...) { return x * op.factor; });
  }

  void operator()(const ops::Activate& op) {
    Map(op.x, op.out, [&](double x, auto...) { return Activated(op.activation, x); });
  }

  // Pads each image, and slides the window for as long as it stays within.
  void operator()(const ops::Im2col& op) {
    const Table& x = values_[op.x];
    const Row outside(graph_.columns(op.x));
    const auto starts = [](const ops::Sweep& sweep) {
      std::vector<int> all;
      const int last = sweep.size + sweep.padding - (sweep.window - 1) * sweep.dilation - 1;
      for (int start = -sweep.padding; start <= last; start += sweep.stride) all.push_back(start);
      return all;
    };
    for (int image = 0; image < std::ssize(x); image += op.down.size * op.across.size) {
      for (const int top : starts(op.down)) {
        for (const int left : starts(op.across)) {
          Row& patch = values_[op.out].emplace_back();
          for (int tap = 0; tap < op.down.window * op.across.window; ++tap) {
            const int line = top + tap / op.across.window * op.down.dilation;
            const int place = left + tap % op.across.window * op.across.dilation;
            const bool inside =
                std::min(line, place) >= 0 && line < op.down.size && place < op.across.size;
            const Row& pixel = inside ? x[image + line * op.across.size + place] : outside;
            patch.insert(patch.end(), pixel.begin(), pixel.end());
          }
        }
      }
    }
  }

  void operator()(const ops::SoftCap& op) {
    Map(op.x, op.out,
        [&](double x, auto...) { return std::isfinite(x) ? op.cap * std::tanh(x / op.cap) : x; });
  }

  void operator()(const ops::LayerNorm& op) {
    const Row gain = RowOf(op.gain, 0);
    const Row bias = RowOf(op.bias, 0);
    const int size = static_cast<int>(gain.size());
    MapGroups(op.x, op.out, size, [&](std::span<double> v, int /*row*/) {
      const double mean = std::reduce(v.begin(), v.end()) / size;
      for (double& x : v) x -= mean;
      const double deviation = std::sqrt(Dot(v.data(), v.data(), size) / size + op.epsilon);
      for (int i = 0; i < size; ++i) v[i] = v[i] * gain[i] / deviation + bias[i];
    });
  }

  void operator()(const ops::RmsNorm& op) {
    const Row gain = RowOf(op.norm.gain, 0);
    const int size = static_cast<int>(gain.size());
    MapGroups(op.x, op.out, size, [&](std::span<double> v, int /*row*/) {
      const double rms = std::sqrt(Dot(v.data(), v.data(), size) / size + op.norm.epsilon);
      for (int i = 0; i < size; ++i) v[i] *= gain[i] / rms;
    });
  }

  void operator()(const ops::Product& op) {
    if (op.experts) return MultiplyByExperts(op.input.x, op.parts[0], *op.experts);
    constexpr int kColumnsAtOnce = 16;  // So that the input is not read once for each column.
    const Table& x = values_[op.input.x];
    const Weight& weight = graph_[op.parts[0].weights[0]];
    Table& out = Zeros(*op.parts[0].out, x.size());
    for (int first = 0; first < weight.rows; first += kColumnsAtOnce) {
      Table weights;
      for (int i = first; i < std::min(first + kColumnsAtOnce, weight.rows); ++i) {
        weights.push_back(RowOf(op.parts[0].weights[0], i));
      }
      for (size_t row = 0; row < x.size(); ++row) {
        for (size_t i = 0; i < weights.size(); ++i) {
          out[row][first + i] = Dot(x[row].data(), weights[i].data(), weight.columns);
        }
      }
    }
  }

  void operator()(const ops::Route& op) {
    const int slots = graph_.columns(op.experts);
    Table& experts = values_[op.experts];
    Table& shares = values_[op.shares];
    for (const Row& logits : values_[op.logits]) {
      std::vector<int> ranking(logits.size());
      std::iota(ranking.begin(), ranking.end(), 0);
      std::ranges::stable_sort(ranking, std::greater(), [&](int i) { return logits[i]; });
      Row weights;
      for (const int i : ranking) weights.push_back(logits[i]);
      if (op.among_chosen) weights.resize(slots);
      Softmax(weights);
      experts.emplace_back(ranking.begin(), ranking.begin() + slots);
      shares.emplace_back(weights.begin(), weights.begin() + slots);
    }
  }

  void operator()(const ops::MixExperts& op) {
    const Table& x = values_[op.x];
    const Table& shares = values_[op.shares];
    const size_t width = graph_.columns(op.out);
    Table& out = Zeros(op.out, x.size());
    for (size_t row = 0; row < x.size(); ++row) {
      for (size_t i = 0; i < x[row].size(); ++i)
        out[row][i % width] += shares[row][i / width] * x[row][i];
    }
  }

  void operator()(const ops::Rope& op) {
    const size_t pairs = graph_.head_size(op.rotation) / 2;
    const bool halves = op.rotation.pairing == ops::Pairing::kHalves;
    MapGroups(op.x, op.out, 2 * pairs, [&](std::span<double> head, int position) {
      const Row turns = RowOf(op.rotation.table, position);
      for (size_t i = 0; i < pairs; ++i) {
        double& a = head[halves ? i : 2 * i];
        double& b = head[halves ? i + pairs : 2 * i + 1];
        const size_t column = std::min(2 * i, turns.size() - 2);
        const double cos = turns[column];
        const double sin = turns[column + 1];
        std::tie(a, b) = std::pair(a * cos - b * sin, b * cos + a * sin);
      }
    });
  }

  void operator()(const ops::CacheWrite& op) {
    if (graph_.cache(op.cache).format == Format::kF16) {
      return Map(op.x, op.cache, [](double x, auto...) { return RoundedToHalf(x); });
    }
    MapGroups(op.x, op.cache, 32, [](std::span<double> block, int /*row*/) {
      const auto [low, high] = std::ranges::minmax(block);
      const double scale = RoundedToHalf(std::max(-low, high) / 127);
      for (double& x : block)
        x = scale == 0 ? 0 : scale * std::clamp(std::nearbyint(x / scale), -127.0, 127.0);
    });
  }

  void operator()(const ops::AttentionScores& op) {
    const Table& queries = values_[op.queries];
    const int size = graph_.cache(op.key_cache).head_size;
    Table& out = Zeros(op.out, queries.size());
    ForEachVisible(op.key_cache, op.queries, [&](int row, int head, int score, const double* key) {
      out[row][score] = Dot(&queries[row][head], key, size);
    });
  }

  void operator()(const ops::Alibi& op) {
    const Row slopes = RowOf(op.slopes, 0);
    const int keys = graph_.columns(op.x) / static_cast<int>(slopes.size());
    Map(op.x, op.out, [&](double x, int position, int column) {
      return x - slopes[column / keys] * std::abs(position - column % keys);
    });
  }

  void operator()(const ops::AddMask& op) {
    const Table& mask = values_[op.mask];
    Map(op.x, op.out,
        [&](double x, int row, int column) { return x + mask[row][column % mask[row].size()]; });
  }

  void operator()(const ops::CausalMask& op) {
    MapGroups(op.x, op.out, graph_.positions(op.x), [&](std::span<double> scores, int row) {
      const int position = LastSeenBy(row);
      for (int old = 0; op.window > 0 && old <= position - op.window; ++old)
        scores[old] = -kInfinity;
      std::ranges::fill(scores.subspan(position + 1), -kInfinity);
    });
  }

  void operator()(const ops::Softmax& op) {
    const Row sinks = op.sinks ? RowOf(*op.sinks, 0) : Row{-kInfinity};
    size_t index = 0;
    MapGroups(op.x, op.out, op.width, [&](std::span<double> group, int /*row*/) {
      Row all(group.begin(), group.end());
      all.push_back(sinks[index++ % sinks.size()]);
      Softmax(all);
      std::copy_n(all.begin(), group.size(), group.begin());
    });
  }

  void operator()(const ops::AttentionValues& op) {
    const Table& weights = values_[op.weights];
    const int size = graph_.cache(op.value_cache).head_size;
    Table& out = Zeros(op.out, weights.size());
    ForEachVisible(op.value_cache, op.out, [&](int row, int head, int score, const double* value) {
      for (int i = 0; i < size; ++i) out[row][head + i] += weights[row][score] * value[i];
    });
  }

  void operator()(const ops::Columns& op) {
    Table& out = values_[op.out];
    for (const Row& row : values_[op.x])
      out.emplace_back(row.begin() + op.first, row.begin() + op.first + graph_.columns(op.out));
  }

  void operator()(const ops::ExpertRows& op) {
    Table& out = values_[op.out];
    for (const Row& experts : values_[op.experts]) {
      Row& slots = out.emplace_back();
      for (const double expert : experts)
        std::ranges::copy(RowOf(op.table, static_cast<int>(expert)), std::back_inserter(slots));
    }
  }

  void operator()(const ops::ShortConvolution& op) {
    const Table& x = values_[op.x];
    const std::vector<float> filters = graph_[op.filters].Decode();
    const int taps = graph_[op.filters].columns;
    Map(op.x, op.out, [&](double /*own*/, int row, int column) {
      double sum = 0;
      for (int age = 0; age < taps && age <= row; ++age)
        sum += filters[column * taps + taps - 1 - age] * x[row - age][column];
      return sum;
    });
  }

  void operator()(const ops::DeltaRule& op) {
    const Table& qkv = values_[op.qkv];
    Table& out = Zeros(op.out, qkv.size());
    const size_t size = op.heads.head_size;
    const auto unit = [&](const double* head) {
      Row scaled(head, head + size);
      for (double& x : scaled) x /= std::sqrt(Dot(head, head, op.heads.head_size) + 1e-6);
      return scaled;
    };
    for (int head = 0; head < op.heads.value_heads; ++head) {
      const double rate = RowOf(op.heads.rates, 0)[head];
      const double bias = RowOf(op.heads.bias, 0)[head];
      const int key_head = op.heads.tiled ? head % op.heads.key_heads
                                          : head * op.heads.key_heads / op.heads.value_heads;
      Table columns(size, Row(size));
      for (size_t row = 0; row < qkv.size(); ++row) {
        const Row query = unit(&qkv[row][key_head * size]);
        const Row key = unit(&qkv[row][(op.heads.key_heads + key_head) * size]);
        const double decay =
            std::exp(rate * std::log1p(std::exp(values_[op.alpha][row][head] + bias)));
        const double strength = Activated(ops::Activation::kSigmoid, values_[op.beta][row][head]);
        for (size_t i = 0; Row & column : columns) {
          const double value = qkv[row][(2 * op.heads.key_heads + head) * size + i];
          const double change =
              strength * (value - decay * Dot(column.data(), key.data(), op.heads.head_size));
          for (size_t j = 0; j < size; ++j) column[j] = decay * column[j] + key[j] * change;
          out[row][head * size + i++] =
              Dot(column.data(), query.data(), op.heads.head_size) / std::sqrt(size);
        }
      }
    }
  }

  void operator()(const ops::Sample& /*op*/) {}

  template <typename Fused>
  void operator()(const Fused& op) {
    throw std::invalid_argument(NameOf(op) + " is not a plain op");
  }

 private:
  Row RowOf(WeightId id, int row) const {
    std::vector<float> decoded(graph_[id].columns);
    graph_[id].DecodeRow(row, decoded);
    return {decoded.begin(), decoded.end()};
  }

  void MultiplyByExperts(ValueId inputs, const ops::Part& part, ValueId experts) {
    const Table& x = values_[inputs];
    Table& out = Zeros(*part.out, x.size());
    for (size_t expert = 0; expert < part.weights.size(); ++expert) {
      const Weight& weight = graph_[part.weights[expert]];
      const std::vector<float> decoded = weight.Decode();
      const Row numbers(decoded.begin(), decoded.end());
      const size_t depth = weight.columns;
      for (size_t row = 0; row < x.size(); ++row) {
        const Row& chosen = values_[experts][row];
        const size_t slot = std::ranges::find(chosen, expert) - chosen.begin();
        if (slot == chosen.size()) continue;
        const double* input = &x[row][x[row].size() == depth ? 0 : slot * depth];
        for (int i = 0; i < weight.rows; ++i)
          out[row][slot * weight.rows + i] = Dot(input, &numbers[i * depth], weight.columns);
      }
    }
  }

  Table& Zeros(ValueId id, size_t rows) {
    return values_[id] = Table(rows, Row(graph_.columns(id)));
  }

  // out = x, with edit(group, row) applied to each group of `size` columns.
  template <typename Edit>
  void MapGroups(ValueId x, ValueId out, size_t size, Edit edit) {
    Table& table = values_[out] = values_[x];
    for (int row = 0; row < std::ssize(table); ++row) {
      for (size_t first = 0; first < table[row].size(); first += size) {
        edit(std::span(table[row]).subspan(first, size), row);
      }
    }
  }

  // out = function(x, row, column).
  template <typename Function>
  void Map(ValueId x, ValueId out, Function function) {
    MapGroups(x, out, graph_.columns(x), [&](std::span<double> values, int row) {
      for (int i = 0; i < std::ssize(values); ++i) values[i] = function(values[i], row, i);
    });
  }

  int LastSeenBy(int row) const {
    return graph_.bidirectional ? static_cast<int>(sequence_.tokens.size()) - 1 : row;
  }

  // Calls visit(row, first column of a query head, column of the score, cached head).
  template <typename Visit>
  void ForEachVisible(ValueId cache, ValueId queries, Visit visit) {
    const Table& cached = values_[cache];
    const int size = graph_.cache(cache).head_size;
    const int group = graph_.columns(queries) / graph_.columns(cache);
    const int fixed = graph_.rows(cache).fixed;
    const int window = graph_.cache(cache).window;
    for (int row = 0; row < std::ssize(values_[queries]); ++row) {
      const int oldest = window > 0 ? std::max(row + 1 - window, 0) : 0;
      for (int head = 0; head < graph_.columns(queries) / size; ++head) {
        const int column = head / group * size;
        for (int position = oldest; position < (fixed > 0 ? fixed : LastSeenBy(row) + 1);
             ++position) {
          visit(row, head * size, head * graph_.positions(cache) + position,
                &cached[position][column]);
        }
      }
    }
  }

  const Graph& graph_;
  const Sequence& sequence_;
  std::map<ValueId, Table>& values_;
};

}  // namespace

std::map<ValueId, Table> Interpret(const Graph& graph, const Sequence& sequence) {
  std::map<ValueId, Table> values = sequence.inputs;
  for (const Op& op : graph.ops) InterpretOp(graph, sequence, op, values);
  return values;
}

void InterpretOp(const Graph& graph, const Sequence& sequence, const Op& op,
                 std::map<ValueId, Table>& values) {
  std::visit(Interpreter(graph, sequence, values), op);
}

}  // namespace isofuse::reference
