#pragma once

#include <algorithm>
#include <deque>
#include <optional>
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

  // The group that has pages set aside for trails, if any does.
  std::optional<int> TrailGroup() const {
    for (int group = 0; group < std::ssize(groups); ++group) {
      if (groups[group].trail_pages > 0) return group;
    }
    return std::nullopt;
  }

  // How many guesses one step can check, of all sequences together.
  int RoomForGuesses() const {
    const std::optional<int> group = TrailGroup();
    return group ? std::max(groups[*group].trail_pages, pools[*group].expendable()) : step_tokens;
  }

  const std::vector<StateGroup> groups;
  const int step_tokens;
  PrefixTree prefixes;
  std::deque<PagePool> pools;  // By group.
};

}  // namespace isofuse
