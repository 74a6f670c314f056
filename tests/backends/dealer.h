#pragma once

#include <compare>
#include <deque>
#include <optional>
#include <vector>

#include "graph/plan/plan.h"
#include "tests/reference/interpreter.h"

namespace isofuse::testing {

using Sequences = std::vector<reference::Sequence>;

// How tokens are dealt into steps.
struct Schedule {
  const char* name;
  std::vector<int> sizes;  // Rows of each step, repeated for as long as tokens are left.
  bool ragged;             // Whether the sequences share each step, or take turns.
  size_t guard_bytes = 1024;
};

struct Place {
  auto operator<=>(const Place&) const = default;

  int sequence;
  int position;
};

struct Deal {
  Step step;
  std::vector<Place> rows;
  std::vector<Place> outputs;
  int encoded = 0;  // The sequence whose fixed rows the step computes, if it has no tokens.
};

Limits LimitsFor(const Graph& graph, const Sequences& sequences, const Schedule& schedule);

// Deals sequences into the steps of a schedule, over shuffled pages. A page that its sequence no
// longer needs goes to the next that wants one.
class Dealer {
 public:
  Dealer(const Plan& plan, const Sequences& sequences, const Schedule& schedule);

  std::optional<Deal> Next();

 private:
  int Left(size_t sequence) const;
  std::vector<int> Counts();
  std::vector<PageTable> TablesFor(int sequence, int first, int end);
  void AddRun(int index, int count, Deal& deal);

  const Plan& plan_;
  const Sequences& sequences_;
  const Schedule& schedule_;
  std::vector<std::deque<PageId>> unused_;      // By group.
  std::vector<std::vector<PageTable>> tables_;  // By sequence, then by group.
  std::vector<int> done_;
  int encoded_ = 0;
  size_t steps_ = 0;
};

}  // namespace isofuse::testing
