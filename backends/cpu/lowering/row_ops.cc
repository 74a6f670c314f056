// Ops that treat each row by itself. A row is one task; row_math.cc has the order of its sums.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/common/host_sampler.h"
#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

Row RowToNormalise(const auto& norm, int row, Workspace& space) {
  if (!norm.addition) return space[norm.x][row];
  const Row sum = space[norm.addition->sum][row];
  Add(space[norm.x][row], space[norm.addition->term][row], sum);
  return sum;
}

// With a constant stride, compilers make vector code of the first loop.
template <size_t kStride>
void TurnPairs(float* head, size_t partner, size_t pairs, const std::byte* turns, size_t listed) {
  const auto turn = [&](size_t pair, size_t entry) {
    float cos = 0;
    float sin = 0;
    std::memcpy(&cos, turns + 2 * entry * sizeof(float), sizeof(float));
    std::memcpy(&sin, turns + (2 * entry + 1) * sizeof(float), sizeof(float));
    float* first = head + pair * kStride;
    const float a = first[0];
    const float b = first[partner];
    first[0] = a * cos - b * sin;
    first[partner] = b * cos + a * sin;
  };
  for (size_t pair = 0; pair < listed; ++pair) turn(pair, pair);
  for (size_t pair = listed; pair < pairs; ++pair) turn(pair, listed - 1);
}

}  // namespace

void Run(const ops::Embed& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    space.graph()[op.table].DecodeRow(space.token(row).id, space[op.out][row]);
    SquaresByPiece(space[op.out][row], space.RowOf(op.squares, row));
  });
}

void Run(const ops::EmbedPositions& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    space.graph()[op.table].DecodeRow(space.token(op.out, row).position, space[op.out][row]);
  });
}

void Run(const ops::SelectOutputs& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    std::ranges::copy(space[op.x][space.step().outputs[row].row], space[op.out][row].begin());
  });
}

void Run(const ops::Columns& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row out = space[op.out][row];
    std::copy_n(&space[op.x][row][op.first], out.size(), out.begin());
  });
}

void Run(const ops::Add& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row out = space[op.out][row];
    Copy(space[op.terms.front()][row], out);
    std::vector<float> normalised;
    for (size_t i = 1; i < op.terms.size(); ++i) {
      ConstRow term = space[op.terms[i]][row];
      if (const std::optional<ops::Norm>& norm = op.last_norm; norm && i + 1 == op.terms.size()) {
        normalised.resize(term.size());
        Normalize(term, space.RowOf(norm->squares, row), space.Vector(norm->gain), norm->epsilon,
                  normalised);
        term = normalised;
      }
      Add(out, term, out);
    }
    if (op.factor) Scale(out, *op.factor, out);
    SquaresByPiece(out, space.RowOf(op.squares, row));
  });
}

void Run(const ops::AddBias& op, Workspace& space) {
  space.ForEachRow(
      op.out, [&](int row) { Add(space[op.x][row], space.Vector(op.bias), space[op.out][row]); });
}

void Run(const ops::Multiply& op, Workspace& space) {
  space.ForEachRow(
      op.out, [&](int row) { Multiply(space[op.a][row], space[op.b][row], space[op.out][row]); });
}

void Run(const ops::Scale& op, Workspace& space) {
  space.ForEachRow(op.out,
                   [&](int row) { Scale(space[op.x][row], op.factor, space[op.out][row]); });
}

void Run(const ops::Activate& op, Workspace& space) {
  space.ForEachRow(op.out,
                   [&](int row) { Activate(op.activation, space[op.x][row], space[op.out][row]); });
}

void Run(const ops::Im2col& op, Workspace& space) {
  const Matrix x = space[op.x];
  space.ForEachRow(op.out, [&](int row) {
    const int line = row / op.across.steps();
    const int first_line = line / op.down.steps() * op.down.size;
    float* out = space[op.out][row].data();
    for (int tap = 0; tap < op.down.window * op.across.window; ++tap) {
      const int down = op.down.Place(line % op.down.steps(), tap / op.across.window);
      const int across = op.across.Place(row % op.across.steps(), tap % op.across.window);
      const bool inside =
          down >= 0 && down < op.down.size && across >= 0 && across < op.across.size;
      out = inside ? std::ranges::copy(x[(first_line + down) * op.across.size + across], out).out
                   : std::fill_n(out, x.columns, 0.0f);
    }
  });
}

void Run(const ops::SoftCap& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) { SoftCap(space[op.x][row], op.cap, space[op.out][row]); });
}

void Run(const ops::LayerNorm& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row out = space[op.out][row];
    Centre(RowToNormalise(op, row, space), out);
    Normalize(out, {}, space.Vector(op.gain), op.epsilon, out);
    Add(out, space.Vector(op.bias), out);
  });
}

void Run(const ops::RmsNorm& op, Workspace& space) {
  const ConstRow gain = space.Vector(op.norm.gain);
  space.ForEachRow(op.out, [&](int row) {
    const Row x = RowToNormalise(op, row, space);
    for (size_t first = 0; first < x.size(); first += gain.size()) {
      Normalize(x.subspan(first, gain.size()), space.RowOf(op.norm.squares, row), gain,
                op.norm.epsilon, space[op.out][row].subspan(first, gain.size()));
    }
    if (op.times) Multiply(space[op.out][row], space[*op.times][row], space[op.out][row]);
  });
}

void Rotate(const Graph& graph, const ops::Rotation& rotation, int position, Row x) {
  const Weight& table = graph[rotation.table];
  const std::byte* turns = &table.data[position * table.row_bytes()];
  const size_t pairs = graph.head_size(rotation) / 2;
  const size_t listed = table.columns / 2;
  for (size_t first = 0; first < x.size(); first += 2 * pairs) {
    float* head = &x[first];
    if (rotation.pairing == ops::Pairing::kAdjacent) {
      TurnPairs<2>(head, 1, pairs, turns, listed);
    } else {
      TurnPairs<1>(head, pairs, pairs, turns, listed);
    }
  }
}

void Run(const ops::Rope& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    std::ranges::copy(space[op.x][row], space[op.out][row].begin());
    Rotate(space.graph(), op.rotation, space.token(op.out, row).position, space[op.out][row]);
  });
}

void Run(const ops::CacheWrite& op, Workspace& space) {
  const int size = space.graph().cache(op.cache).head_size;
  space.ForEachRow(op.x, [&](int row) {
    for (int first = 0; first < space[op.x].columns; first += size) {
      space.Store(op.cache, row, first / size, space[op.x][row].subspan(first, size));
    }
  });
}

void Run(const ops::Sample& op, Workspace& space) {
  const Step& step = space.step();
  const bool ranks = std::ranges::any_of(step.outputs, &Output::alternatives);
  space.choices().resize(step.outputs.size());
  space.alternatives().resize(ranks ? step.outputs.size() * kMaxAlternatives : 0);
  const Adjustment none;
  space.ForEachRow(op.logits, [&](int row) {
    const Output& output = step.outputs[row];
    const ConstRow logits = space[op.logits][row];
    space.Check(op.logits, row, logits);
    const Choice choice =
        SampleOnHost(logits, output, space.token(output.row).position + output.ahead,
                     step.adjusted ? space.adjustments()[row] : none);
    space.choices()[row] = choice;
    if (!ranks) return;
    std::ranges::copy(RankOnHost(logits, output.alternatives, choice.log_normalizer),
                      space.alternatives().begin() + row * kMaxAlternatives);
  });
}

}  // namespace isofuse::cpu
