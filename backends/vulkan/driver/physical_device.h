#pragma once

#include <string>
#include <vector>

#include "backends/contract/backend.h"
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
  bool memory_budget = false;  // It has VK_EXT_memory_budget.
};

// The devices that can run the back end, best first. An error says why there are none.
absl::StatusOr<std::vector<PhysicalDevice>> FindDevices(const Api& api);

// Of its own memory, and of the host's that it can reach. All, if its driver does not say.
Footprint UnusedBytes(const Api& api, const PhysicalDevice& physical);

// Turns on what the shaders use.
absl::StatusOr<VkDevice> CreateLogicalDevice(const Api& api, const PhysicalDevice& physical);

}  // namespace isofuse::vulkan
