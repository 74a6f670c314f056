// What a profile says of a GPU's kernels, other than their times.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/contract/backend.h"

namespace isofuse {

struct LaunchOrigin {
  const char* stage = "";   // Empty for the op's main kernel.
  size_t weight_bytes = 0;  // With experts, those of one.
  bool reads_state = false;
  const Op* op = nullptr;  // Null for a kernel that serves the whole step.
};

// Runs the launches from `first` up to `end`.
using RunLaunches = absl::FunctionRef<absl::Status(size_t first, size_t end)>;

// Only the device knows which experts a step uses, so this runs the step through each of their
// products and asks `program`.
absl::StatusOr<std::vector<KernelProfile>> DescribeLaunches(std::span<const LaunchOrigin> launches,
                                                            const Plan& plan, const Step& step,
                                                            Program& program, RunLaunches run);

// The caches and the recurrent state that `op` has to read in `step`.
size_t StateBytesRead(const Graph& graph, const Op& op, const Step& step);

// How many different ones `slots` name.
int CountExperts(std::span<const float> slots);

}  // namespace isofuse
