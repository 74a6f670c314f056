// Products and what is fused into them. The input is first gathered and normalised, a row a task.
// Then each task takes a block of tokens by output columns through its whole depth and finishes it,
// so no sum crosses threads; dot_products.h has their order.
#include <algorithm>

#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

// Enough for threads to end close together. A thread's tasks are neighbours, and so one long read.
constexpr int kStreamTasksPerThread = 32;

struct Block {
  Matrix Of(const Matrix& matrix) const {
    return matrix.RowRange(first_token, tokens).ColumnRange(first_column, columns);
  }

  int first_token;
  int tokens;
  int first_column;
  int columns;
  int thread;
};

class Multiplier {
 public:
  Multiplier(const ops::Prologue& input, Workspace& space)
      : space_(space),
        input_(Reserve(input, space)),
        method_(MethodFor(input_.rows, input_.columns)) {
    Gather(input);
  }

  // Calls work(block) for blocks that cover `columns`, cut at multiples of `unit`.
  template <typename Work>
  void ForEachBlock(int columns, int unit, Work work) const {
    const int share = CeilDiv(columns, space_.pool().threads() * kStreamTasksPerThread);
    const int wanted = method_ == Method::kStream ? std::min(share, kTaskColumns) : kPanelRows;
    const int width = std::max(wanted / unit, 1) * unit;
    const int height = CeilDiv(input_.rows, CeilDiv(input_.rows, kTaskTokens));
    const int across = CeilDiv(columns, width);
    space_.pool().Run(across * CeilDiv(input_.rows, height), [&](int task, int thread) {
      const int token = task / across * height;
      const int column = task % across * width;
      work(Block{token, std::min(height, input_.rows - token), column,
                 std::min(width, columns - column), thread});
    });
  }

  // One block of a weight's sums. It lies in the thread's scratch, until that thread's next call.
  Matrix Project(WeightId weight, const Block& block) const {
    const Matrix out = space_.TaskResults(block.thread, block.tokens, block.columns);
    DotProducts(method_, input_.RowRange(block.first_token, block.tokens), space_.graph()[weight],
                block.first_column, out, space_.Panel(block.thread));
    return out;
  }

 private:
  static Matrix Reserve(const ops::Prologue& input, Workspace& space) {
    const Matrix x = space[input.x];
    const int rows = input.outputs_only ? static_cast<int>(space.step().outputs.size()) : x.rows;
    return space.ProductInput(rows, x.columns);
  }

  void Gather(const ops::Prologue& input) const {
    const Matrix x = space_[input.x];
    space_.pool().Run(input_.rows, [&](int row, int thread) {
      const int source = input.outputs_only ? space_.step().outputs[row].row : row;
      StageInput(input, source, x[source], input_[row], space_);
      ArrangeInput(method_, input_[row], space_.Panel(thread));
    });
  }

  Workspace& space_;
  Matrix input_;
  Method method_;
};

}  // namespace

void StageInput(const ops::Prologue& input, int source, ConstRow x, Row staged,
                const Workspace& space) {
  if (const std::optional<ops::Norm>& norm = input.norm) {
    Normalize(x, space.RowOf(norm->squares, source), space.Vector(norm->gain), norm->epsilon,
              staged);
  } else {
    Copy(x, staged);
  }
}

void Run(const ops::Product& op, Workspace& space) {
  if (op.experts) return MultiplyByExperts(op, space);
  const Graph& graph = space.graph();
  const Multiplier multiplier(op.input, space);
  const auto finish = [&](const ops::Part& part, const Block& block, std::optional<ValueId> out) {
    const Matrix sums = multiplier.Project(part.weights[0], block);
    const Matrix results = out ? block.Of(space[*out]) : Matrix{};
    for (int row = 0; row < block.tokens; ++row) {
      if (row + kRowsAhead < results.rows) PrefetchRow(results[row + kRowsAhead]);
      FinishStretch(
          part.stages,
          {sums[row], block.first_token + row, block.first_column, out ? results[row] : Row()},
          op.input.x, space);
    }
  };
  const auto columns = [&](const ops::Part& part) { return graph[part.weights[0]].rows; };
  const int unit = op.has_heads() ? graph.head_size(op) : kSquaresPiece;
  if (op.gated()) {
    return multiplier.ForEachBlock(columns(op.parts[0]), unit, [&](const Block& block) {
      for (const ops::Part& part : op.parts) finish(part, block, op.parts[1].out);
    });
  }

  // The columns of all parts are numbered in one sequence, in which each part starts a unit.
  int total = 0;
  for (const ops::Part& part : op.parts) total += RoundUp(columns(part), unit);
  multiplier.ForEachBlock(total, unit, [&](Block block) {
    int end = block.first_column + block.columns;
    for (const ops::Part& part : op.parts) {
      const int first = std::max(block.first_column, 0);
      const int count = std::min(end, columns(part)) - first;
      if (count > 0)
        finish(part, {block.first_token, block.tokens, first, count, block.thread}, part.out);
      block.first_column -= RoundUp(columns(part), unit);
      end -= RoundUp(columns(part), unit);
    }
  });
}

}  // namespace isofuse::cpu
