#pragma once

#include <memory>

#include "backends/contract/backend.h"
#include "backends/contract/hooks.h"
#include "backends/cuda/driver/launch.h"

namespace isofuse::cuda {

// Needs no device.
Footprint MeasureProgram(const Plan& plan, const Hardware& hardware);

absl::StatusOr<std::unique_ptr<Program>> CompileProgram(const Plan& plan, const Hardware& hardware,
                                                        const BackendHooks& hooks);

}  // namespace isofuse::cuda
