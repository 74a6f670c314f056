#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "graph/plan/placement.h"
#include "graph/plan/state_groups.h"
#include "graph/status.h"

namespace isofuse {

// Where a value lies in the arena: dense f32 rows, with room for as many as the limits allow, or
// the pages of a fixed cache, one after another in the back end's own layout.
struct Buffer {
  size_t offset = 0;  // A multiple of kBufferAlignment.
  size_t bytes = 0;   // 0 for the state of sequences, and for values fused away.
  int group = -1;     // For such state: an index into Plan::groups.
};

inline constexpr size_t kBufferAlignment = 256;

// A graph with memory assigned. Ops run in the graph's order; no op's outputs overlap its inputs.
struct Plan {
  const Buffer& buffer(ValueId id) const { return buffers[static_cast<size_t>(id)]; }

  // The most rows that a step computes of a value.
  int capacity(ValueId id) const {
    const Rows rows = graph.rows(id);
    if (rows.fixed > 0) return rows.fixed;
    return rows == Rows::kOutputs || graph.Guesses(id) ? limits.outputs : limits.tokens;
  }

  size_t state_bytes() const {
    size_t bytes = 0;
    for (const StateGroup& group : groups) bytes += group.pages * group.page_bytes;
    return bytes;
  }

  // Each run of a step brings a table of pages for up to a whole context, so only a bidirectional
  // graph, whose contexts are short, may have one for each row.
  int most_runs() const;

  size_t weight_bytes() const;  // As files store them.

  Graph graph;
  Limits limits;
  std::vector<Buffer> buffers;
  size_t arena_bytes = 0;
  std::vector<StateGroup> groups;
  Placement placement;
};

struct PlanOptions {
  // For tests: when not 0, buffers are never reused and have this many spare bytes around them.
  size_t guard_bytes = 0;
};

absl::StatusOr<Plan> MakePlan(Graph graph, Limits limits, PlanOptions options = {});

}  // namespace isofuse
