#include "backends/common/launch_profile.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/common/flat_step.h"
#include "graph/traffic.h"

namespace isofuse {

absl::StatusOr<std::vector<KernelProfile>> DescribeLaunches(std::span<const LaunchOrigin> launches,
                                                            const Plan& plan, const Step& step,
                                                            Program& program, RunLaunches run) {
  const Graph& graph = plan.graph;
  std::vector<KernelProfile> kernels;
  size_t done = 0;
  for (const auto& [stage, weight_bytes, reads_state, op] : launches) {
    KernelProfile kernel = {.name = op ? NameOf(*op) : "", .bytes = weight_bytes};
    absl::StrAppend(&kernel.name, op && *stage != '\0' ? ": " : "", stage);
    const auto* product = std::get_if<ops::Product>(op);
    if (product && product->experts && weight_bytes > 0) {
      RETURN_IF_ERROR(run(done, kernels.size() + 1));
      done = kernels.size() + 1;
      const ValueId experts = *product->experts;
      std::vector<float> slots(static_cast<size_t>(StepSize::Of(step).RowsOf(graph[experts])) *
                               graph.columns(experts));
      RETURN_IF_ERROR(
          program.Download(plan.buffer(experts).offset, std::as_writable_bytes(std::span(slots))));
      kernel.bytes *= CountExperts(slots);
    }
    if (reads_state) kernel.bytes += StateBytesRead(graph, *op, step);
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

size_t StateBytesRead(const Graph& graph, const Op& op, const Step& step) {
  if (step.rows() == 0) return StateBytesRead(graph, op, 0, 0);
  size_t bytes = 0;
  for (const TokenRun& run : step.runs) {
    bytes += StateBytesRead(graph, op, run.first_position, static_cast<int>(run.tokens.size()));
  }
  return bytes;
}

int CountExperts(std::span<const float> slots) {
  return static_cast<int>(std::set(slots.begin(), slots.end()).size());
}

}  // namespace isofuse
