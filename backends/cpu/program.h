#pragma once

#include <memory>

#include "backends/backend.h"

namespace isofuse::cpu {

absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, int threads);

}  // namespace isofuse::cpu
