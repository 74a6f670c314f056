// Cooperative matrices by Khronos's extension if this build's headers and glslc have it, and
// otherwise by NVIDIA's older one, which Debian 12's do. shaders/matrices.glsl follows suit.
#pragma once

#include <algorithm>

#include "backends/vulkan/api.h"

namespace isofuse::vulkan {

#ifdef KHR_MATRICES
using MatrixFeatures = VkPhysicalDeviceCooperativeMatrixFeaturesKHR;
using MatrixShape = VkCooperativeMatrixPropertiesKHR;
inline constexpr const char* kMatrixExtension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
inline constexpr const char* kListShapes = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
inline constexpr auto kMatrixShapeType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
inline constexpr auto kMatrixFeaturesType =
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR;

inline auto ResultType(const MatrixShape& shape) { return shape.ResultType; }
#else
using MatrixFeatures = VkPhysicalDeviceCooperativeMatrixFeaturesNV;
using MatrixShape = VkCooperativeMatrixPropertiesNV;
inline constexpr const char* kMatrixExtension = VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME;
inline constexpr const char* kListShapes = "vkGetPhysicalDeviceCooperativeMatrixPropertiesNV";
inline constexpr auto kMatrixShapeType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV;
inline constexpr auto kMatrixFeaturesType =
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV;

inline auto ResultType(const MatrixShape& shape) { return shape.DType; }
#endif

// Whether a subgroup of a device that has the extension multiplies 16 x 8 x 16 f16 into f32.
inline bool HasMatrixShape(const Api& api, VkPhysicalDevice device) {
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixShape*)>(
      api.GetInstanceProcAddr(api.instance, kListShapes));
  if (list == nullptr) return false;
  const auto shapes = Enumerate<MatrixShape>(
      [&](auto count, auto items) { list(device, count, items); }, {kMatrixShapeType});
  return std::ranges::any_of(shapes, [](const MatrixShape& shape) {
    return shape.MSize == 16 && shape.NSize == 8 && shape.KSize == 16 &&
           shape.scope == VK_SCOPE_SUBGROUP_NV && shape.AType == VK_COMPONENT_TYPE_FLOAT16_NV &&
           shape.BType == shape.AType && shape.CType == VK_COMPONENT_TYPE_FLOAT32_NV &&
           ResultType(shape) == shape.CType;
  });
}

}  // namespace isofuse::vulkan
