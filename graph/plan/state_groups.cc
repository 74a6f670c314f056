#include "graph/plan/state_groups.h"

#include <tuple>

namespace isofuse {
namespace {

// A sequence holds its last checkpoint and the state that it is changing. A step may add two more,
// and the rest keep the checkpoints to which a chat is likely to return.
constexpr int kCheckpointsPerSequence = 2;
constexpr int kSpareCheckpoints = 4;
constexpr int kMostTrails = 4;  // More sequences in a step gain little from guesses.

StateGroup GroupFor(const Shape& shape, int context) {
  using enum StateGroup::Kind;
  if (shape.rows == Rows::kRecurrent) return {.kind = kCheckpointed};
  const int window = shape.cache.window;
  if (window > 0 && window < context) return {.kind = kWindowed, .window = window};
  return {.kind = kFull, .fixed_rows = shape.rows.fixed};
}

int WholeContexts(int context, const Limits& limits) {
  return std::min(CeilDiv(limits.pages, CeilDiv(context, kPageTokens)), kMostSequences);
}

int PoolPages(const StateGroup& group, int context, const Limits& limits, size_t cache_bytes) {
  const int context_pages = CeilDiv(context, kPageTokens);
  const int sequences = WholeContexts(context, limits);
  switch (group.kind) {
    case StateGroup::Kind::kWindowed:
      // A window and a step may each straddle a page. What the cache has beyond one context may be
      // meant for many short sequences, so that is kept whole.
      return std::min(limits.pages, CeilDiv(group.window, kPageTokens) +
                                        CeilDiv(limits.tokens, kPageTokens) + 2 +
                                        std::max(limits.pages - context_pages, 0));
    case StateGroup::Kind::kCheckpointed:
      return std::max<int>(kCheckpointsPerSequence * sequences + kSpareCheckpoints,
                           std::min<size_t>(cache_bytes / group.page_bytes, limits.pages));
    case StateGroup::Kind::kFull:
      break;
  }
  return group.fixed_rows > 0 ? sequences * CeilDiv(group.fixed_rows, kPageTokens) : limits.pages;
}

}  // namespace

size_t PageBytes(const Shape& state) {
  return state.rows.is_cache() ? kPageTokens * state.cached_bytes()
                               : RoundUp(sizeof(float) * state.columns, 16);
}

std::vector<StateGroup> GroupState(const Graph& graph, const std::vector<ValueId>& state,
                                   const Limits& limits) {
  const auto key = [](const StateGroup& group) {
    return std::tuple(group.kind, group.window, group.fixed_rows);
  };
  std::vector<StateGroup> groups;
  size_t cache_bytes = 0;
  for (const ValueId value : state) {
    const Shape& shape = graph[value].shape;
    const StateGroup wanted = GroupFor(shape, graph.context);
    auto group = std::ranges::find(groups, key(wanted), key);
    if (group == groups.end()) group = groups.insert(group, wanted);
    group->values.push_back(value);
    group->page_bytes += PageBytes(shape);
    if (wanted.kind == StateGroup::Kind::kFull) cache_bytes += PageBytes(shape) * limits.pages;
  }
  for (StateGroup& group : groups) {
    if (graph.heads && group.kind == StateGroup::Kind::kCheckpointed) {
      group.trail_pages =
          kUsualHeadGuesses * std::min(WholeContexts(graph.context, limits), kMostTrails);
    }
    group.pages = PoolPages(group, graph.context, limits, cache_bytes) + group.trail_pages;
  }
  return groups;
}

}  // namespace isofuse
