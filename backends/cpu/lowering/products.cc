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
  Multiplier(const ops::ProductInput& input, Workspace& space)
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

  // One block of the projection. It lies in the thread's scratch, until that thread's next call.
  Matrix Project(const ops::Projection& projection, const Block& block) const {
    const Matrix out = space_.TaskResults(block.thread, block.tokens, block.columns);
    DotProducts(method_, input_.RowRange(block.first_token, block.tokens),
                space_.graph()[projection.weight], block.first_column, out,
                space_.Panel(block.thread));
    if (!projection.bias) return out;
    const ConstRow bias = space_.Vector(*projection.bias).subspan(block.first_column, out.columns);
    for (int row = 0; row < out.rows; ++row) Add(out[row], bias, out[row]);
    return out;
  }

 private:
  static Matrix Reserve(const ops::ProductInput& input, Workspace& space) {
    const Matrix x = space[input.x];
    const int rows = input.outputs_only ? static_cast<int>(space.step().outputs.size()) : x.rows;
    return space.ProductInput(rows, x.columns);
  }

  void Gather(const ops::ProductInput& input) const {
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

// Projects one head. The heads of the queries, keys and values are numbered in one sequence.
void ProjectHead(const ops::QkvProduct& op, const Multiplier& multiplier, Block head,
                 Workspace& space) {
  const int first_key = space.graph().columns(op.queries);
  const int first_value = first_key + space.graph().columns(op.key_cache);
  const bool is_query = head.first_column < first_key;
  const bool is_value = head.first_column >= first_value;
  head.first_column -= is_query ? 0 : is_value ? first_value : first_key;

  const Matrix out = multiplier.Project(is_query ? op.q : is_value ? op.v : op.k, head);
  for (int row = 0; row < head.tokens; ++row) {
    const StepToken token = space.token(op.queries, head.first_token + row);
    if (!is_value) {
      if (const std::optional<ops::Norm>& norm = is_query ? op.q_norm : op.k_norm) {
        Normalize(out[row], {}, space.Vector(norm->gain), norm->epsilon, out[row]);
      }
      Rotate(space.graph(), op.rotation, token.position, out[row]);
    }
    if (is_query) {
      std::ranges::copy(out[row], head.Of(space[op.queries])[row].begin());
    } else {
      const ValueId cache = is_value ? op.value_cache : op.key_cache;
      const int index = head.first_column / head.columns;
      space.cache().Head(cache, index, token.run).Write(token.position, out[row]);
    }
  }
}

}  // namespace

void StageInput(const ops::ProductInput& input, int source, ConstRow x, Row staged,
                const Workspace& space) {
  if (const std::optional<ops::Norm>& norm = input.norm) {
    Normalize(x, space.RowOf(norm->squares, source), space.Vector(norm->gain), norm->epsilon,
              staged);
  } else {
    std::ranges::copy(x, staged.begin());
  }
}

void Run(const ops::Product& op, Workspace& space) {
  const Multiplier multiplier(op.input, space);
  multiplier.ForEachBlock(space[op.out].columns, kSquaresPiece, [&](const Block& block) {
    const Matrix sums = multiplier.Project(op.projection, block);
    for (int row = 0; row < block.tokens; ++row) {
      if (op.activation) Activate(*op.activation, sums[row], sums[row]);
      if (op.residual) Add(sums[row], block.Of(space[*op.residual])[row], sums[row]);
      std::ranges::copy(sums[row], block.Of(space[op.out])[row].begin());
      if (!op.squares) continue;
      const Row squares = space[*op.squares][block.first_token + row];
      SquaresByPiece(sums[row], squares.subspan(block.first_column / kSquaresPiece,
                                                SquaresPieces(block.columns)));
    }
  });
}

void Run(const ops::GatedProduct& op, Workspace& space) {
  const Multiplier multiplier(op.input, space);
  multiplier.ForEachBlock(space[op.out].columns, kSquaresPiece, [&](const Block& block) {
    const Matrix out = block.Of(space[op.out]);
    const Matrix gate = multiplier.Project(op.gate, block);
    for (int row = 0; row < block.tokens; ++row) Activate(op.activation, gate[row], out[row]);
    const Matrix up = multiplier.Project(op.up, block);
    for (int row = 0; row < block.tokens; ++row) Multiply(out[row], up[row], out[row]);
  });
}

void Run(const ops::QkvProduct& op, Workspace& space) {
  const Graph& graph = space.graph();
  const int size = graph[op.key_cache].shape.head_size;
  const int columns =
      graph.columns(op.queries) + graph.columns(op.key_cache) + graph.columns(op.value_cache);
  const Multiplier multiplier(op.input, space);
  multiplier.ForEachBlock(columns, size, [&](const Block& block) {
    for (int first = 0; first < block.columns; first += size) {
      const Block head = {block.first_token, block.tokens, block.first_column + first, size,
                          block.thread};
      ProjectHead(op, multiplier, head, space);
    }
  });
}

}  // namespace isofuse::cpu
