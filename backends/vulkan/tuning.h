// The search for the settings that run a model fastest.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/contract/backend.h"
#include "backends/vulkan/context.h"

namespace isofuse::vulkan {

struct Timing {
  std::vector<double> seconds;  // Of each step.
  uint64_t bits = 0;            // A hash of what they computed.
};

absl::StatusOr<Timing> TimeSteps(Program& program, const Plan& plan, std::span<const Step> steps);

struct Tuning {
  Settings best;
  std::vector<Trial> trials;
};

// Tries the other values of one setting at a time, apart from those in `overrides`, and keeps one
// that makes the steps clearly faster. It is an error if any changes a bit.
absl::StatusOr<Tuning> Search(
    const DeviceFacts& device, const Settings& defaults, const std::string& overrides,
    const std::function<absl::StatusOr<Timing>(const Settings&)>& measure);

// The context's settings, with what was kept for graphs of this shape.
Settings TunedSettings(const Context& context, const Graph& graph);
absl::Status KeepSettings(const Context& context, const Graph& graph, const Settings& settings);

}  // namespace isofuse::vulkan
