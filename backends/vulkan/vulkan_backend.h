#pragma once

#include <memory>
#include <vector>

#include "backends/contract/backend.h"

namespace isofuse::vulkan {

struct Api;

// Discrete GPUs come first, and software devices last.
absl::StatusOr<std::vector<DeviceDescription>> ListDevices();

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options);

// Through other entry points, which must outlive the back end.
absl::StatusOr<std::unique_ptr<Backend>> OpenWith(const Api& api, const BackendOptions& options);

}  // namespace isofuse::vulkan
