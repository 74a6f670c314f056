// Attention as the unfused graph spells it, written to be obvious. A row is one task. A score is
// summed column by column, and a weighted value position by position.
#include <algorithm>
#include <limits>
#include <vector>

#include "backends/cpu/kernels.h"

namespace isofuse::cpu {
namespace {

// Calls visit(score, column, cached) for every number in the cache that a row's query heads see.
// `score` is its place in a row of `scores`, and `column` in a row of queries.
template <typename Visit>
void ForEachCached(ValueId cache, ValueId scores, int row, Workspace& space, Visit visit) {
  const Graph& graph = space.graph();
  const int size = graph[cache].shape.head_size;
  const int heads = graph.columns(scores) / graph.context;
  const int group = heads * size / graph.columns(cache);
  std::vector<float> numbers(size);
  const StepToken& token = space.token(row);
  for (int head = 0; head < heads; ++head) {
    const CachedHead cached = space.cache().Head(cache, head / group, *token.run);
    for (int position = 0; position <= token.position; ++position) {
      cached.Read(position, numbers);
      for (int column = 0; column < size; ++column) {
        visit(head * graph.context + position, head * size + column, numbers[column]);
      }
    }
  }
}

}  // namespace

void Run(const ops::AttentionScores& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row queries = space[op.queries][row];
    const Row out = space[op.out][row];
    std::ranges::fill(out, 0.0f);
    ForEachCached(op.key_cache, op.out, row, space,
                  [&](int score, int column, float key) { out[score] += queries[column] * key; });
  });
}

void Run(const ops::CausalMask& op, Workspace& space) {
  const int context = space.graph().context;
  space.ForEachRow(op.out, [&](int row) {
    const Row out = space[op.out][row];
    std::ranges::fill(out, -std::numeric_limits<float>::infinity());
    const int end = space.token(row).position + 1;
    const int count = op.window > 0 ? std::min(op.window, end) : end;
    for (size_t first = end - count; first < out.size(); first += context) {
      std::copy_n(&space[op.x][row][first], count, &out[first]);
    }
  });
}

void Run(const ops::Softmax& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    for (int first = 0; first < space[op.out].columns; first += op.width) {
      Softmax(space[op.x][row].subspan(first, op.width),
              space[op.out][row].subspan(first, op.width));
    }
  });
}

void Run(const ops::AttentionValues& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row weights = space[op.weights][row];
    const Row out = space[op.out][row];
    std::ranges::fill(out, 0.0f);
    ForEachCached(op.value_cache, op.weights, row, space, [&](int score, int column, float value) {
      out[column] += weights[score] * value;
    });
  });
}

}  // namespace isofuse::cpu
