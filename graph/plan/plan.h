#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse {

// The most that one step may ask for.
struct Limits {
  int tokens = 0;
  int outputs = 0;
  int pages = 0;  // In the KV cache, shared by all sequences.
};

// Where a value lies in the arena: dense f32 rows, with room for as many as the limits allow.
struct Buffer {
  size_t offset = 0;  // A multiple of kBufferAlignment.
  size_t bytes = 0;   // 0 for caches, which back ends lay out, and for values fused away.
};

inline constexpr size_t kBufferAlignment = 256;

// A graph with memory assigned. Ops run in the graph's order; no op's outputs overlap its inputs.
struct Plan {
  const Buffer& buffer(ValueId id) const { return buffers[static_cast<size_t>(id)]; }

  Graph graph;
  Limits limits;
  std::vector<Buffer> buffers;
  size_t arena_bytes = 0;
  std::vector<ValueId> caches;
  size_t page_bytes = 0;  // One page of every cache.
};

struct PlanOptions {
  // For tests: when not 0, buffers are never reused and have this many spare bytes around them.
  size_t guard_bytes = 0;
};

absl::StatusOr<Plan> MakePlan(Graph graph, Limits limits, PlanOptions options = {});

}  // namespace isofuse
