// What the plain ops of graph/ops.h mean, in float64, for one whole sequence at once. It knows
// nothing of steps, pages or plans.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "graph/graph.h"

namespace isofuse::reference {

using Row = std::vector<double>;
using Table = std::vector<Row>;

struct Sequence {
  std::vector<TokenId> tokens;  // From position 0.
  std::vector<int> wanted;      // The positions that SelectOutputs keeps.
  std::map<ValueId, Table> inputs;
};

// Every value of `graph`, which must be unfused. Sample is left to sampling.h.
std::map<ValueId, Table> Interpret(const Graph& graph, const Sequence& sequence);

void InterpretOp(const Graph& graph, const Sequence& sequence, const Op& op,
                 std::map<ValueId, Table>& values);

}  // namespace isofuse::reference
