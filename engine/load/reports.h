// What the inner layers report, in the public API's types.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/contract/backend.h"
#include "isofuse/inspect.h"

namespace isofuse {

Device ToDevice(const DeviceDescription& device);
GraphListing ToListing(const Graph& graph, const std::string& title);
std::vector<KernelTiming> ToTimings(std::span<const KernelProfile> kernels);

}  // namespace isofuse
