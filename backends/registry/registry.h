// The back ends of this build.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/contract/backend.h"

namespace isofuse {

// Best first, whether built in or not.
std::vector<std::string> BackendNames();

// An error says why the back end has no device here.
absl::StatusOr<std::vector<DeviceDescription>> ListDevices(const std::string& backend);

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const BackendOptions& options);

// Why a named back end cannot be as portable as `options` ask, or else nothing. It opens the
// device, and leaves any other failure for OpenBackend to report.
std::string WhyNotPortable(const BackendOptions& options);

}  // namespace isofuse
