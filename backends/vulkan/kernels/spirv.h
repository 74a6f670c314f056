#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/vulkan/driver/device_facts.h"

namespace isofuse::vulkan {

// Makes what glslc wrote fit for the driver:
//   - No arithmetic may be contracted or reordered, and f32 is held to `controls`.
//   - NVIDIA's cooperative matrices, the only kind that glslc 2023.2 knows, become Khronos's.
//   - Without `integer_dots`, no trace is left of those instructions, which must then be dead code.
std::vector<uint32_t> ForDriver(std::span<const uint32_t> spirv, FloatControls controls,
                                bool integer_dots);

}  // namespace isofuse::vulkan
