#pragma once

#include "backends/vulkan/driver/settings.h"
#include "graph/graph.h"

namespace isofuse::vulkan {

// Backend::Supports.
absl::Status CheckSupport(const Graph& graph, const Op& op, const Settings& settings);

}  // namespace isofuse::vulkan
