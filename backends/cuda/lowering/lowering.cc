#include "backends/cuda/lowering/lowering.h"

#include <algorithm>
#include <variant>

#include "backends/cuda/kernels/fetch_experts.h"
#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

void OpLowering::Run() {
  const auto* product = std::get_if<ops::Product>(&op_);
  const Seating* seating = product && product->experts ? weights_.SeatingOf(*product) : nullptr;
  if (seating != nullptr) {
    const ValueId chosen = *product->experts;
    const int tokens = RowsOf(chosen);
    Emit(FetchExperts({*seating, Data(chosen), tokens, tokens * graph_.columns(chosen)}, hardware_),
         {"fetch"});
  }
  const size_t first = chain_.launches.size();
  std::visit([&](const auto& typed) { Lower(typed); }, op_);
  if (const Parcel* parcel = product ? weights_.ParcelOf(*product) : nullptr)
    chain_.deliveries.push_back({*parcel, first, chain_.launches.size()});
}

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step) {
  Chain chain;
  for (const Op& op : OpsOf(plan.graph, step.shape, step.shape.part)) {
    OpLowering lowering(plan, hardware, weights, storage, step, op, chain);
    if (lowering.RowsOf(Graph::Domain(op)) == 0) continue;
    lowering.Run();
    chain.scratch_bytes = std::max(chain.scratch_bytes, lowering.scratch_bytes());
  }
  return chain;
}

}  // namespace isofuse::cuda
