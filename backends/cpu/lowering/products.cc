// Products and what is fused into them. The input is first normalised and rounded, a row a task.
// Then each task takes a block of tokens by output columns through its whole depth and finishes it,
// so no sum crosses threads.
#include <algorithm>

#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/lowering/kernels.h"
#include "backends/cpu/lowering/product_input.h"

namespace isofuse::cpu {
namespace {

// Enough for threads to end close together. A thread's tasks are neighbours, and so one long read.
constexpr int kStreamTasksPerThread = 32;
// With many tokens, wider tasks read the input less often.
constexpr int kTasksPerThread = 6;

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
  Multiplier(const ops::Product& op, Workspace& space)
      : space_(space),
        tokens_(op.input.outputs_only ? static_cast<int>(space.step().outputs.size())
                                      : space[op.input.x].rows),
        input_(op, tokens_, space) {
    const Matrix x = space[op.input.x];
    space.pool().Run(tokens_, [&](int token, int thread) {
      const int source = op.input.outputs_only ? space.step().outputs[token].row : token;
      input_.Stage(token, source, x[source], thread);
    });
  }

  // Calls work(block) for blocks that cover `columns`, cut at multiples of `unit`.
  template <typename Work>
  void ForEachBlock(int columns, int unit, Work work) const {
    const int down = CeilDiv(tokens_, kTaskTokens);
    const int height = RoundUp(CeilDiv(tokens_, down), kAmxTokens);
    const int tasks = space_.pool().threads() *
                      (tokens_ <= kStreamedTokens ? kStreamTasksPerThread : kTasksPerThread);
    const int wanted = std::min(columns / CeilDiv(tasks, down), kTaskColumns);
    const int width = std::max(wanted / unit, 1) * unit;
    const int across = CeilDiv(columns, width);
    space_.pool().Run(across * CeilDiv(tokens_, height), [&](int task, int thread) {
      const int token = task / across * height;
      const int column = task % across * width;
      work(Block{token, std::min(height, tokens_ - token), column,
                 std::min(width, columns - column), thread});
    });
  }

  // One block of a weight's sums. It lies in the thread's scratch, until that thread's next call.
  Matrix Project(WeightId id, const Block& block) const {
    const Weight& weight = space_.graph()[id];
    const Matrix out = space_.TaskResults(block.thread, block.tokens, block.columns);
    DotProducts(input_.For(weight).TokenRange(block.first_token, block.tokens), weight,
                block.first_column, out);
    return out;
  }

 private:
  Workspace& space_;
  int tokens_;
  ProductInput input_;
};

}  // namespace

void Run(const ops::Product& op, Workspace& space) {
  if (op.experts) return MultiplyByExperts(op, space);
  const Graph& graph = space.graph();
  const Multiplier multiplier(op, space);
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
  static_assert(kMostStripRows % kSquaresPiece == 0);
  const int unit = op.has_heads() ? graph.head_size(op) : kMostStripRows;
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
