// A step as tables of rows, which is how a GPU reads it.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "graph/plan/plan.h"

namespace isofuse {

// Which ops a step runs, and over how many rows.
struct StepSize {
  static constexpr EntryId kEveryEntry = -1;

  static StepSize Of(const Step& step) {
    return {step.entry, step.rows(), static_cast<int>(step.outputs.size())};
  }

  auto operator<=>(const StepSize&) const = default;

  // Of state, the rows that are written to it.
  int RowsOf(const Value& value) const {
    if (entry != kEveryEntry && entry != value.entry) return 0;
    if (value.shape.rows.fixed > 0) return value.shape.rows.fixed;
    return value.shape.rows == Rows::kOutputs ? outputs : rows;
  }

  EntryId entry = 0;
  int rows = 0;
  int outputs = 0;
};

struct alignas(16) TokenRow {
  TokenId token;
  int position;
  // page * kPageTokens + position % kPageTokens. In a checkpointed group, its page of the trail.
  int slot;
  int first_page;  // Where its sequence's pages start in the list of pages.
};

// A step's rows, as one group of state sees them.
struct FlatGroup {
  std::vector<TokenRow> rows;
  std::vector<PageId> pages;  // The tables of all runs, one after another.
};

// A bidirectional plan has one group of state, and a second view of it for attention. There, each
// row has the position of the last in its run, so that a causal kernel sees the whole run.
inline constexpr int kWholeRunsGroup = 1;

// A plan without state has the tables of one group all the same, for its tokens and positions.
inline int FlatGroups(const Plan& plan) {
  if (plan.graph.bidirectional) return kWholeRunsGroup + 1;
  return plan.groups.empty() ? 1 : std::ssize(plan.groups);
}

// The index into Plan::groups that a flat group is a view of.
inline int StateGroupOf(const Plan& plan, int group) {
  return plan.graph.bidirectional ? 0 : group;
}

// The flat group through which `op` sees the rows of `value`.
int FlatGroupFor(const Plan& plan, const Op& op, ValueId value);

// In a step of fixed rows, the rows are those that the group has for its one run.
FlatGroup Flatten(const Step& step, const Plan& plan, int group);

// The most rows and pages that Flatten gives for any group.
int MostFlatRows(const Plan& plan);
size_t MostFlatPages(const Plan& plan);

// For fixed rows whose caches lie in the arena, as the pages 0, 1, 2 and so on.
std::vector<TokenRow> FixedRowTable(int rows);

// The most rows of any value, in any step.
int MostRows(const Plan& plan);

// Kernels set a flag for each faulty row. This lists those rows, and clears their flags.
std::vector<int> TakeFaults(std::span<uint32_t> flags);

}  // namespace isofuse
