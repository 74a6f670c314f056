#pragma once

#include <string>
#include <vector>

#include "backends/vulkan/driver/api.h"
#include "backends/vulkan/driver/device_facts.h"

namespace isofuse::vulkan {

struct PhysicalDevice {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceFacts facts;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  size_t max_allocation = 0;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  bool full_subgroups = false;  // It has VK_EXT_subgroup_size_control, with both its features.
  bool portability_subset = false;
};

// The devices that can run the back end, best first. An error says why there are none.
absl::StatusOr<std::vector<PhysicalDevice>> FindDevices(const Api& api);

// Turns on what the shaders use.
absl::StatusOr<VkDevice> CreateLogicalDevice(const Api& api, const PhysicalDevice& physical);

}  // namespace isofuse::vulkan
