// The back end that runs everywhere: threads and SIMD over the weights as they are mapped.
#pragma once

#include <memory>
#include <vector>

#include "backends/contract/backend.h"

namespace isofuse::cpu {

absl::StatusOr<std::vector<DeviceDescription>> ListDevices();

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options);

}  // namespace isofuse::cpu
