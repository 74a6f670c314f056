// Attention as the unfused graph spells it, written to be obvious. A row is one task. A score is
// summed column by column, and a weighted value position by position.
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <vector>

#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

// Calls visit(score, column, cached) for every number in the cache that a row's query heads see.
// `score` is its place in a row of `scores`, and `column` in a row of queries.
template <typename Visit>
void ForEachCached(ValueId cache, ValueId scores, int row, Workspace& space, Visit visit) {
  const Graph& graph = space.graph();
  const int size = graph.cache(cache).head_size;
  const int positions = graph.positions(cache);
  const int heads = graph.columns(scores) / positions;
  const int group = heads * size / graph.columns(cache);
  std::vector<float> numbers(size);
  const StepToken token = space.token(scores, row);
  const int reach = graph.rows(cache).fixed > 0 ? positions : token.last_seen + 1;
  const int window = graph.cache(cache).window;
  const int oldest = window > 0 ? std::max(reach - window, 0) : 0;
  for (int head = 0; head < heads; ++head) {
    const CachedHead cached = space.state().Head(cache, head / group, token.run);
    for (int position = oldest; position < reach; ++position) {
      cached.Read(position, numbers);
      for (int column = 0; column < size; ++column) {
        visit(head * positions + position, head * size + column, numbers[column]);
      }
    }
  }
}

}  // namespace

void Run(const ops::AttentionScores& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row queries = space[op.queries][row];
    const Row out = space[op.out][row];
    space.Check(op.queries, row, queries);
    std::ranges::fill(out, 0.0f);
    ForEachCached(op.key_cache, op.out, row, space,
                  [&](int score, int column, float key) { out[score] += queries[column] * key; });
  });
}

void Run(const ops::Alibi& op, Workspace& space) {
  const ConstRow slopes = space.Vector(op.slopes);
  space.ForEachRow(op.out, [&](int row) {
    const Row x = space[op.x][row];
    const int keys = static_cast<int>(x.size() / slopes.size());
    const int position = space.token(op.x, row).position;
    for (int i = 0; i < std::ssize(x); ++i) {
      space[op.out][row][i] =
          x[i] - slopes[i / keys] * static_cast<float>(std::abs(position - i % keys));
    }
  });
}

void Run(const ops::AddMask& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    const Row mask = space[op.mask][row];
    for (size_t first = 0; first < space[op.x].columns; first += mask.size()) {
      Add(space[op.x][row].subspan(first, mask.size()), mask,
          space[op.out][row].subspan(first, mask.size()));
    }
  });
}

void Run(const ops::CausalMask& op, Workspace& space) {
  const int positions = space.graph().positions(op.x);
  space.ForEachRow(op.out, [&](int row) {
    const Row out = space[op.out][row];
    std::ranges::fill(out, -std::numeric_limits<float>::infinity());
    const int end = space.token(op.x, row).last_seen + 1;
    const int count = op.window > 0 ? std::min(op.window, end) : end;
    for (size_t first = end - count; first < out.size(); first += positions) {
      std::copy_n(&space[op.x][row][first], count, &out[first]);
    }
  });
}

void Run(const ops::Softmax& op, Workspace& space) {
  space.ForEachRow(op.out, [&](int row) {
    for (int first = 0; first < space[op.out].columns; first += op.width) {
      const Row x = space[op.x][row].subspan(first, op.width);
      const Row out = space[op.out][row].subspan(first, op.width);
      if (!op.sinks) {
        Softmax(x, out);
        continue;
      }
      const float sink = space.Vector(*op.sinks)[first / op.width];
      std::vector<float> all(x.begin(), x.end());
      all.push_back(sink);
      Softmax(all, all);
      Scale(ConstRow(all).first(op.width), 1 + 0 * sink, out);  // NaN if it is not finite.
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
