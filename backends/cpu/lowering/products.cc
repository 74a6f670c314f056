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
constexpr int kTasksPerThread = 8;
constexpr int kLeastTaskTokens = 32;
// A thread's tasks share their tokens, and so much input stays in its second-level cache.
constexpr size_t kCachedInputBytes = 1 << 20;
// About as much as a thread can fetch while it waits.
constexpr size_t kPrefetchedBytes = 256 << 10;

struct Block {
  Matrix Of(const Matrix& matrix) const {
    return matrix.RowRange(first_token, tokens).ColumnRange(first_column, columns);
  }

  int first_token;
  int tokens;
  int first_column;
  int columns;
  int thread;
  bool continued;  // The thread's next block has the next columns.
};

// Cuts a product into tasks. Gated parts share their columns. Otherwise the columns of all parts
// are numbered in one sequence, in which each part starts a unit.
class Tiling {
 public:
  Tiling(const ops::Product& op, const Graph& graph, int tokens, int threads)
      : op_(op),
        graph_(graph),
        tokens_(tokens),
        unit_(op.has_heads() ? graph.head_size(op) : kMostStripRows) {
    static_assert(kMostStripRows % kSquaresPiece == 0);
    for (const ops::Part& part : op.parts)
      columns_ = (op.gated() ? 0 : columns_) + RoundUp(ColumnsOf(part), unit_);
    const int wanted =
        threads * (tokens <= kStreamedTokens ? kStreamTasksPerThread : kTasksPerThread);
    const Weight& weight = graph[op.parts[0].weights[0]];
    // Tall tasks unpack the weights less often. They are halved while there are too few, or while
    // they would read an input that outgrows the cache for only a few columns.
    for (int down = CeilDiv(tokens, kTaskTokens);; down *= 2) {
      height_ = RoundUp(CeilDiv(tokens, down), kAmxTokens);
      width_ = RoundUp(std::min(CeilDiv(columns_, CeilDiv(wanted, down)), kTaskColumns), unit_);
      const bool few = 2 * tasks() < wanted;
      const bool narrow = width_ <= height_ && Operand::Bytes(RoundingFor(weight.format), height_,
                                                              weight.columns) > kCachedInputBytes;
      if (height_ < 2 * kLeastTaskTokens || !(few || narrow)) break;
    }
  }

  int tasks() const { return across() * CeilDiv(tokens_, height_); }

  Block BlockOf(int task) const {
    const int token = task / across() * height_;
    return {token, std::min(height_, tokens_ - token), task % across() * width_, width_};
  }

  // Calls visit(part, its own columns of `block`), for the parts that have any.
  template <typename Visit>
  void ForEachPart(const Block& block, Visit visit) const {
    for (int start = 0; const ops::Part& part : op_.parts) {
      Block own = block;
      own.first_column = std::max(block.first_column - start, 0);
      own.columns =
          std::min(block.first_column + block.columns - start, ColumnsOf(part)) - own.first_column;
      if (own.columns > 0) visit(part, own);
      if (!op_.gated()) start += RoundUp(ColumnsOf(part), unit_);
    }
  }

 private:
  int ColumnsOf(const ops::Part& part) const { return graph_[part.weights[0]].rows; }
  int across() const { return CeilDiv(columns_, width_); }

  const ops::Product& op_;
  const Graph& graph_;
  int tokens_;
  int unit_;
  int columns_ = 0;
  int height_ = 0;
  int width_ = 0;
};

void Project(const ops::Product& op, const ops::Part& part, const Block& block,
             const ProductInput& input, Workspace& space) {
  const Weight& weight = space.graph()[part.weights[0]];
  const Matrix sums = space.TaskResults(block.thread, block.tokens, block.columns);
  DotProducts(input.For(weight).TokenRange(block.first_token, block.tokens), weight,
              block.first_column, sums, block.continued);
  const std::optional<ValueId> out = op.gated() ? op.parts[1].out : part.out;
  const Matrix results = out ? block.Of(space[*out]) : Matrix{};
  for (int row = 0; row < block.tokens; ++row) {
    if (row + kRowsAhead < results.rows) PrefetchOutput(results[row + kRowsAhead]);
    FinishStretch(
        part.stages,
        {sums[row], block.first_token + row, block.first_column, out ? results[row] : Row()},
        op.input.x, space);
  }
}

}  // namespace

void Run(const ops::Product& op, Workspace& space) {
  if (op.experts) return MultiplyByExperts(op, space);
  ThreadPool& pool = space.pool();
  const Matrix x = space[op.input.x];
  const std::vector<Output>& outputs = space.step().outputs;
  const int tokens = op.input.outputs_only ? static_cast<int>(outputs.size()) : x.rows;
  const ProductInput input(op, tokens, space);
  pool.Run(tokens, [&](int token, int thread) {
    const int source = op.input.outputs_only ? outputs[token].row : token;
    PrefetchRow(x[source]);
    input.Stage(token, source, x[source], thread);
  });

  const Tiling tiling(op, space.graph(), tokens, pool.threads());
  pool.Run(tiling.tasks(), [&](int task, int thread) {
    Block block = tiling.BlockOf(task);
    block.thread = thread;
    block.continued = pool.IsNext(task + 1, thread);
    tiling.ForEachPart(block, [&](const ops::Part& part, const Block& own) {
      Project(op, part, own, input, space);
    });
  });
}

std::vector<Reads> FirstReads(const ops::Product& op, const Graph& graph, const ThreadPool& pool) {
  const Tiling tiling(op, graph, /*tokens=*/1, pool.threads());
  std::vector<Reads> reads(pool.threads());
  for (int thread = 0; thread < pool.threads(); ++thread) {
    const int first = pool.FirstTask(thread, tiling.tasks());
    Block share = tiling.BlockOf(first);
    share.columns *= pool.FirstTask(thread + 1, tiling.tasks()) - first;
    size_t found = 0;
    tiling.ForEachPart(share, [&](const ops::Part& part, const Block& own) {
      const Weight& weight = graph[part.weights[0]];
      const size_t bytes =
          std::min(own.columns * weight.row_bytes(), kPrefetchedBytes / (op.gated() ? 2 : 1));
      if (found < reads[thread].size())
        reads[thread][found++] = weight.data.subspan(own.first_column * weight.row_bytes(), bytes);
    });
  }
  return reads;
}

}  // namespace isofuse::cpu
