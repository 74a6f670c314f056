#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isofuse::vulkan {

// Does to one of our modules what glslc cannot be asked to:
//   - forbids contraction of every floating-point operation, as -ffp-contract=off does. GLSL's
//     `precise` would have to be repeated on every variable and through every call.
//   - turns the matrices of shaders/matrices.glsl into Khronos's.
std::vector<uint32_t> ForDriver(std::span<const uint32_t> spirv);

}  // namespace isofuse::vulkan
