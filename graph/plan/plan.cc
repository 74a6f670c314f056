#include "graph/plan/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

// The ops from a value's writer to its last reader.
struct Lifetime {
  bool Overlaps(const Lifetime& other) const { return first <= other.last && other.first <= last; }

  ValueId value;
  int first;
  int last;
};

std::vector<Lifetime> Lifetimes(const Graph& graph) {
  const int end = static_cast<int>(graph.ops.size());
  std::vector<Lifetime> lifetimes;
  std::vector<size_t> index(graph.values.size());
  const auto begin = [&](ValueId value, int first, int last) {
    index[static_cast<size_t>(value)] = lifetimes.size();
    lifetimes.push_back({value, first, last});
  };
  const auto extend = [&](ValueId value, int until) {
    int& last = lifetimes[index[static_cast<size_t>(value)]].last;
    last = std::max(last, until);
  };
  for (ValueId input : graph.inputs) begin(input, 0, end);
  for (int i = 0; i < end; ++i) {
    const Operands operands = OperandsOf(graph.ops[i]);
    for (ValueId output : operands.outputs) begin(output, i, i);
    for (ValueId input : operands.inputs) extend(input, i);
    // A back end may leave the choice of experts to the op that follows.
    if (const auto* route = std::get_if<ops::Route>(&graph.ops[i])) {
      for (ValueId value : {route->logits, route->experts, route->shares}) extend(value, i + 1);
    }
  }
  for (ValueId output : graph.outputs) extend(output, end);
  return lifetimes;
}

// Largest first, each buffer takes the lowest gap among those that are alive with it.
void PlaceBuffers(std::vector<Lifetime> lifetimes, size_t guard_bytes, Plan& plan) {
  std::stable_sort(lifetimes.begin(), lifetimes.end(), [&](const Lifetime& a, const Lifetime& b) {
    return plan.buffer(a.value).bytes > plan.buffer(b.value).bytes;
  });
  const auto end_of = [&](const Buffer& buffer) {
    return RoundUp(buffer.offset + buffer.bytes + guard_bytes, kBufferAlignment);
  };
  std::vector<Lifetime> placed;  // By offset.
  for (const Lifetime& lifetime : lifetimes) {
    Buffer& buffer = plan.buffers[static_cast<size_t>(lifetime.value)];
    buffer.offset = RoundUp(guard_bytes, kBufferAlignment);
    for (const Lifetime& other : placed) {
      if (guard_bytes == 0 && !lifetime.Overlaps(other)) continue;
      if (end_of(buffer) <= plan.buffer(other.value).offset) break;
      buffer.offset = std::max(buffer.offset, end_of(plan.buffer(other.value)));
    }
    const auto above = [&](const Lifetime& other) {
      return plan.buffer(other.value).offset > buffer.offset;
    };
    placed.insert(std::find_if(placed.begin(), placed.end(), above), lifetime);
    plan.arena_bytes = std::max(plan.arena_bytes, end_of(buffer));
  }
}

}  // namespace

int Plan::most_runs() const {
  if (graph.bidirectional) return limits.tokens;
  return std::min(limits.tokens, std::max(limits.outputs, kMostSequences));
}

size_t Plan::weight_bytes() const {
  size_t bytes = 0;
  std::set<const std::byte*> counted;  // Tied weights share their bytes.
  for (const Weight& weight : graph.weights) {
    if (counted.insert(weight.data.data()).second) bytes += weight.data.size();
  }
  return bytes;
}

absl::StatusOr<Plan> MakePlan(Graph graph, Limits limits, PlanOptions options) {
  if (limits.tokens <= 0 || limits.outputs < 0 || limits.pages < 0) {
    return absl::InvalidArgumentError("a plan needs room for at least one token");
  }
  Plan plan{.graph = std::move(graph), .limits = limits};
  plan.buffers.resize(plan.graph.values.size());
  std::vector<Lifetime> activations;
  std::vector<ValueId> state;
  for (const Lifetime& lifetime : Lifetimes(plan.graph)) {
    const Shape& shape = plan.graph[lifetime.value].shape;
    if (plan.graph[lifetime.value].home) continue;
    if (shape.is_state()) {
      state.push_back(lifetime.value);
    } else {
      const size_t rows = plan.capacity(lifetime.value);
      plan.buffers[static_cast<size_t>(lifetime.value)].bytes =
          shape.rows.is_cache() ? RoundUp(rows, kPageTokens) * shape.cached_bytes()
                                : sizeof(float) * rows * shape.columns;
      activations.push_back(lifetime);
    }
  }
  PlaceBuffers(std::move(activations), options.guard_bytes, plan);
  plan.groups = GroupState(plan.graph, state, limits);
  for (int group = 0; group < std::ssize(plan.groups); ++group) {
    for (const ValueId value : plan.groups[group].values)
      plan.buffers[static_cast<size_t>(value)].group = group;
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    plan.buffers[i] = plan.buffer(plan.graph.HomeOf(static_cast<ValueId>(i)));
  return plan;
}

}  // namespace isofuse
