// VK_KHR_cooperative_matrix, as far as it is used. Debian 12's headers are from before it.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "backends/vulkan/driver/api.h"
#include "backends/vulkan/driver/device_facts.h"

namespace isofuse::vulkan {

inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct MatrixFeatures {
  uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
};

// VkCooperativeMatrixPropertiesKHR. The defaults are those of shaders/matrices.glsl.
struct MatrixShape {
  static constexpr uint32_t kF16 = 0;
  static constexpr uint32_t kF32 = 1;
  static constexpr uint32_t kSignedByte = 3;
  static constexpr uint32_t kSignedWord = 5;
  static constexpr uint32_t kSubgroupScope = 3;

  bool operator==(const MatrixShape&) const = default;

  uint32_t sType = 1000506001;
  void* pNext = nullptr;
  uint32_t rows = 16, columns = 8, depth = 16;
  uint32_t left = kF16, right = kF16, sums = kF32, result = kF32;
  VkBool32 saturating = VK_FALSE;
  uint32_t scope = kSubgroupScope;
};

// Of a device that has the extension.
inline std::vector<MatrixShape> MatrixShapes(const Api& api, VkPhysicalDevice device) {
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixShape*)>(
      api.GetInstanceProcAddr(api.instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return {};
  return Enumerate<MatrixShape>([&](auto count, auto items) { list(device, count, items); });
}

// The largest that shaders/portable/product_matrices.comp can use.
inline std::optional<IntegerShape> ChooseIntegerShape(std::span<const MatrixShape> shapes) {
  const auto within = [](uint32_t size, uint32_t most) {
    return std::has_single_bit(size) && size >= 8 && size <= most;
  };
  std::optional<IntegerShape> best;
  for (const MatrixShape& shape : shapes) {
    const bool usable = shape.left == MatrixShape::kSignedByte && shape.right == shape.left &&
                        shape.sums == MatrixShape::kSignedWord && shape.result == shape.sums &&
                        !shape.saturating && shape.scope == MatrixShape::kSubgroupScope &&
                        within(shape.rows, 32) && within(shape.columns, 16) &&
                        within(shape.depth, 32);
    if (usable && (!best || shape.rows * shape.columns * shape.depth >
                                best->rows * best->tokens * best->depth))
      best = {shape.rows, shape.columns, shape.depth};
  }
  return best;
}

}  // namespace isofuse::vulkan
