#pragma once

#include <memory>

#include "backends/backend.h"
#include "backends/cuda/kernels/launch.h"
#include "backends/hooks.h"

namespace isofuse::cuda {

absl::StatusOr<std::unique_ptr<Program>> CompileProgram(const Plan& plan, const Hardware& hardware,
                                                        const BackendHooks& hooks);

}  // namespace isofuse::cuda
