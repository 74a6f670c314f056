#include "backends/cuda/lowering/lowering.h"

#include <algorithm>
#include <variant>

#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step) {
  Chain chain;
  for (const Op& op : OpsOf(plan.graph, step.shape, step.shape.part)) {
    OpLowering lowering(plan, hardware, weights, storage, step, op, chain);
    if (lowering.RowsOf(Graph::Domain(op)) == 0) continue;
    std::visit([&](const auto& typed) { lowering.Lower(typed); }, op);
    chain.scratch_bytes = std::max(chain.scratch_bytes, lowering.scratch_bytes());
  }
  return chain;
}

}  // namespace isofuse::cuda
