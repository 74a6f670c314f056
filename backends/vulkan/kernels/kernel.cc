#include "backends/vulkan/kernels/kernel.h"

#include <initializer_list>
#include <iterator>

namespace isofuse::vulkan {
namespace {

// In the order of Shader.
const std::initializer_list<uint32_t> kSpirv[] = {
#include "spirv.inc"
};

static_assert(std::size(kSpirv) == static_cast<size_t>(Shader::kCount));

}  // namespace

std::span<const uint32_t> SpirvOf(Shader shader) { return kSpirv[static_cast<size_t>(shader)]; }

}  // namespace isofuse::vulkan
