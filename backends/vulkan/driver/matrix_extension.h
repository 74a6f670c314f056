// VK_KHR_cooperative_matrix, as far as it is used. Debian 12's headers are from before it.
#pragma once

#include <algorithm>

#include "backends/vulkan/driver/api.h"

namespace isofuse::vulkan {

inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct MatrixFeatures {
  uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
};

// VkCooperativeMatrixPropertiesKHR
struct MatrixShape {
  static constexpr uint32_t kF16 = 0;
  static constexpr uint32_t kF32 = 1;
  static constexpr uint32_t kSubgroupScope = 3;

  bool operator==(const MatrixShape&) const = default;

  uint32_t sType = 1000506001;
  void* pNext = nullptr;
  uint32_t rows = 16, columns = 8, depth = 16;
  uint32_t left = kF16, right = kF16, sums = kF32, result = kF32;
  VkBool32 saturating = VK_FALSE;
  uint32_t scope = kSubgroupScope;
};

// Whether a device that has the extension has the shape of shaders/matrices.glsl.
inline bool HasMatrixShape(const Api& api, VkPhysicalDevice device) {
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixShape*)>(
      api.GetInstanceProcAddr(api.instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return false;
  const auto shapes =
      Enumerate<MatrixShape>([&](auto count, auto items) { list(device, count, items); });
  return std::ranges::count(shapes, MatrixShape{}) > 0;
}

}  // namespace isofuse::vulkan
