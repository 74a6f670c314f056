#include "backends/cuda/lowering/lowering.h"

#include <algorithm>
#include <variant>

#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

template <typename T>
concept Lowerable = requires(OpLowering& lowering, const T& op) {
  lowering.Lower(op);
};

bool CanLower(const Op& op) {
  return std::visit([]<typename T>(const T& /*op*/) { return Lowerable<T>; }, op);
}

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step) {
  Chain chain;
  for (const Op& op : plan.graph.ops) {
    OpLowering lowering(plan, hardware, weights, storage, step, op, chain);
    const Operands operands = OperandsOf(op);
    if (lowering.RowsOf(operands.outputs.empty() ? operands.inputs[0] : operands.outputs[0]) == 0)
      continue;
    std::visit(
        [&]<typename T>(const T& typed) {
          if constexpr (Lowerable<T>) lowering.Lower(typed);
        },
        op);
    chain.scratch_bytes = std::max(chain.scratch_bytes, lowering.scratch_bytes());
  }
  return chain;
}

}  // namespace isofuse::cuda
