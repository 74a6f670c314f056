#include "backends/cuda/lowering/lowering.h"

#include <algorithm>
#include <variant>

#include "backends/cuda/kernels/fetch_experts.h"
#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

// Two blocks fit on a multiprocessor, and the hardware would as soon give it two of one kernel as
// one each of two. That halves the kernel's speed, and the pattern passes to all that follow. So
// every other heavy kernel asks for just over half the shared memory, and cannot double up.
void OpLowering::Emit(Launch launch, LaunchOrigin origin) {
  origin.op = &op_;
  const bool heavy = origin.weight_bytes > 0 || std::holds_alternative<ops::DeltaRule>(op_);
  if (!launch.is_slight()) {
    chain_.ends_large = !chain_.ends_large && heavy && launch.TakesOnePlace(hardware_);
    if (chain_.ends_large) launch.shared_bytes += 2 * Hardware::kSharedGranule;
  }
  chain_.launches.push_back(std::move(launch));
  chain_.origins.push_back(origin);
}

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

void Lower(std::span<const Op> ops, const Plan& plan, const Hardware& hardware, Weights& weights,
           const Storage& storage, const StepBinding& step, Chain& chain) {
  for (const Op& op : ops) {
    OpLowering lowering(plan, hardware, weights, storage, step, op, chain);
    if (lowering.RowsOf(Graph::Domain(op)) == 0) continue;
    lowering.Run();
    chain.scratch_bytes = std::max(chain.scratch_bytes, lowering.scratch_bytes());
  }
}

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step) {
  Chain chain;
  Lower(OpsOf(plan.graph, step.shape, step.shape.part), plan, hardware, weights, storage, step,
        chain);
  return chain;
}

}  // namespace isofuse::cuda
