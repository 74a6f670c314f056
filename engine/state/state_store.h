#pragma once

#include <deque>
#include <vector>

#include "engine/state/page_pool.h"
#include "engine/state/prefix_tree.h"
#include "graph/plan/plan.h"

namespace isofuse {

// The pages of one program: a pool for each group of its plan, and what they are published for.
struct StateStore {
  explicit StateStore(const Plan& plan)
      : groups(plan.groups), step_tokens(plan.limits.tokens), prefixes(groups.size()) {
    for (const StateGroup& group : groups) {
      pools.emplace_back(prefixes, static_cast<int>(pools.size()), group.pages);
    }
  }
  StateStore(const StateStore&) = delete;
  StateStore& operator=(const StateStore&) = delete;

  const std::vector<StateGroup> groups;
  const int step_tokens;
  PrefixTree prefixes;
  std::deque<PagePool> pools;  // By group.
};

}  // namespace isofuse
