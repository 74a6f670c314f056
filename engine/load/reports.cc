#include "engine/load/reports.h"

#include "graph/dump.h"

namespace isofuse {

Device ToDevice(const DeviceDescription& device) {
  return {device.backend, device.index, device.name, device.memory_bytes, device.details};
}

GraphListing ToListing(const Graph& graph, const std::string& title) {
  return {static_cast<int>(graph.ops.size()), ToText(graph), ToDot(graph, title)};
}

std::vector<KernelTiming> ToTimings(std::span<const KernelProfile> kernels) {
  std::vector<KernelTiming> timings;
  timings.reserve(kernels.size());
  for (const auto& [name, seconds, bytes] : kernels) timings.push_back({name, seconds, bytes});
  return timings;
}

}  // namespace isofuse
