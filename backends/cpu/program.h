#pragma once

#include <memory>

#include "backends/contract/backend.h"
#include "backends/contract/hooks.h"

namespace isofuse::cpu {

absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, int threads,
                                                     const BackendHooks& hooks);

}  // namespace isofuse::cpu
