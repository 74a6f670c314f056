#pragma once

#include <memory>
#include <vector>

#include "backends/contract/backend.h"

namespace isofuse::cuda {

absl::StatusOr<std::vector<DeviceDescription>> ListDevices();

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options);

}  // namespace isofuse::cuda
