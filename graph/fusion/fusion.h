#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse {

// Whether a back end can run an op; an error says why not.
using SupportCheck = std::function<absl::Status(const Graph&, const Op&)>;

struct RuleReport {
  struct Declined {
    std::string value;  // The name of the value at which the pattern matched.
    std::string reason;
  };

  std::string rule;
  int fired = 0;
  std::vector<Declined> declined;
};

struct FusedGraph {
  Graph graph;  // Ids of the original's weights, inputs and outputs still hold.
  std::vector<RuleReport> rules;
};

// In the order in which they are applied.
std::vector<std::string> FusionRuleNames();

// Applies each rule that is not `disabled` wherever it matches and the back end agrees. `graph` is
// plain, as GraphBuilder makes it.
absl::StatusOr<FusedGraph> Fuse(Graph graph, const SupportCheck& supports,
                                std::span<const std::string> disabled = {});

}  // namespace isofuse
