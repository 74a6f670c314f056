#pragma once

#include <memory>

#include "backends/contract/backend.h"
#include "backends/vulkan/context.h"

namespace isofuse::vulkan {

absl::StatusOr<Footprint> MeasureProgram(const Plan& plan, const Context& context);
absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, const Context& context);

}  // namespace isofuse::vulkan
