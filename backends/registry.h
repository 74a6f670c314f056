// The back ends of this build.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/hooks.h"

namespace isofuse {

struct BackendOptions {
  std::string name = "auto";  // "auto" takes the first of BackendNames that has a device.
  int device = 0;
  int threads = 0;  // For the CPU; 0 means one for each core that the process may use.
  BackendHooks hooks;
  std::string settings;  // For Vulkan: overrides of its device table, as "name=value,...".
};

// Best first, whether built in or not.
std::vector<std::string> BackendNames();

// An error says why the back end has no device here.
absl::StatusOr<std::vector<DeviceDescription>> ListDevices(const std::string& backend);

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const BackendOptions& options);

}  // namespace isofuse
