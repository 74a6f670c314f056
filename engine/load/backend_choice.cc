#include "engine/load/backend_choice.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/registry/registry.h"
#include "graph/traffic.h"

namespace isofuse {
namespace {

constexpr double kDriverAndWorkingBytes = 640 << 20;
// A desktop's memory is about twice as fast as its link, so the CPU decodes faster once half of a
// token's weights cross that. It reads prompts far slower, though.
constexpr double kMostOverTheLink = 0.75;

// In bytes.
struct Appetite {
  Appetite(const Graph& graph, int cache_tokens) {
    for (const Op& op : graph.ops) {
      const auto* product = std::get_if<ops::Product>(&op);
      if (product == nullptr) continue;
      const auto read = static_cast<double>(WeightBytesRead(graph, op, /*tokens=*/1));
      (product->experts ? experts_per_token : dense) += read;
      if (!product->experts) continue;
      for (const WeightId id : OperandsOf(op).weights)
        experts += static_cast<double>(graph[id].data.size());
    }
    for (const Value& value : graph.values) {
      if (value.shape.rows != Rows::kCache) continue;
      const int window = value.shape.cache.window;
      cache += static_cast<double>(value.shape.cached_bytes()) *
               (window > 0 ? std::min(window, cache_tokens) : cache_tokens);
    }
  }

  // For each token, with `room` for weights on the device.
  double OverTheLink(double room) const {
    if (room >= dense + experts) return 0;
    if (room <= dense) return dense - room + experts_per_token;
    return experts_per_token * (1 - (room - dense) / experts);
  }

  double dense = 0;
  double experts = 0;
  double experts_per_token = 0;
  double cache = 0;
};

}  // namespace

std::string WhyTheCpuIsFaster(const DeviceDescription& gpu, const Graph& unfused,
                              int cache_tokens) {
  if (gpu.software) return "its device is only software";
  const Appetite model(unfused, cache_tokens);
  const double room = static_cast<double>(gpu.memory_bytes) - kDriverAndWorkingBytes - model.cache;
  const double most =
      gpu.unified_memory ? 0 : kMostOverTheLink * (model.dense + model.experts_per_token);
  if (room > 0 && model.OverTheLink(room) <= most) return "";
  return absl::StrCat("the ", gpu.memory_bytes / 1'000'000, " MB of ", gpu.name,
                      " hold too little of this model");
}

BackendChoice ChooseBackend(const Graph& unfused, int cache_tokens, BackendOptions options) {
  const int device = options.device;
  BackendChoice choice;
  for (const std::string& name : BackendNames()) {
    choice.name = options.name = name;
    if (name == "cpu") break;
    const absl::StatusOr<std::vector<DeviceDescription>> devices = ListDevices(name);
    std::string cause(devices.status().message());
    if (devices.ok()) {
      // A number that is out of range is for opening the back end to refuse.
      const bool exists = device >= 0 && device < std::ssize(*devices);
      cause = WhyTheCpuIsFaster((*devices)[exists ? device : 0], unfused, cache_tokens);
    }
    if (cause.empty()) cause = WhyNotPortable(options);
    if (cause.empty()) break;
    choice.passed_over.push_back(absl::StrCat("not using ", name, ": ", cause));
  }
  return choice;
}

}  // namespace isofuse
