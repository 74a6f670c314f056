#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/vulkan/driver/device_facts.h"

namespace isofuse::vulkan {

// Does to one of our modules what glslc cannot be asked to:
//   - forbids contraction of every floating-point operation, as -ffp-contract=off does. GLSL's
//     `precise` would have to be repeated on every variable and through every call.
//   - holds f32 to `controls`.
//   - turns NVIDIA's cooperative matrices into Khronos's.
//   - without `integer_dots`, removes those instructions, which must then be dead code.
std::vector<uint32_t> ForDriver(std::span<const uint32_t> spirv, FloatControls controls,
                                bool integer_dots);

}  // namespace isofuse::vulkan
