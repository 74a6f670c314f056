// Vulkan's entry points, from a loader that is opened at run time. They live in a struct, so that
// no symbol of ours collides with an application's own use of Vulkan.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

#include "graph/status.h"

// clang-format off
#define ISOFUSE_VULKAN_FUNCTIONS(X) \
  X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
  X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdPushConstants) \
  X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) \
  X(CreateComputePipelines) X(CreateDevice) X(CreatePipelineCache) X(CreatePipelineLayout) \
  X(CreateQueryPool) X(CreateSemaphore) X(CreateShaderModule) X(DestroyBuffer) \
  X(DestroyCommandPool) X(DestroyDevice) X(DestroyPipeline) X(DestroyPipelineCache) \
  X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroySemaphore) X(DestroyShaderModule) \
  X(EndCommandBuffer) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
  X(FreeCommandBuffers) X(FreeMemory) X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements) \
  X(GetDeviceQueue) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
  X(GetPhysicalDeviceMemoryProperties2) \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
  X(GetPhysicalDeviceQueueFamilyProperties) X(GetPipelineCacheData) X(GetQueryPoolResults) \
  X(MapMemory) X(QueueSubmit) X(WaitSemaphores)
// clang-format on

namespace isofuse::vulkan {

struct Api {
  VkInstance instance = VK_NULL_HANDLE;
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr = nullptr;
#define ISOFUSE_DECLARE(name) PFN_vk##name name = nullptr;
  ISOFUSE_VULKAN_FUNCTIONS(ISOFUSE_DECLARE)
#undef ISOFUSE_DECLARE
};

// The process's one instance, which is made on first use and never destroyed.
const absl::StatusOr<Api>& LoadApi();

// `doing` completes "Vulkan could not".
absl::Status Check(VkResult result, std::string_view doing);

// Calls list(&count, items) twice, as Vulkan's enumerations want.
template <typename T>
std::vector<T> Enumerate(auto list) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<T> items(count);
  if (count > 0) list(&count, items.data());
  items.resize(count);
  return items;
}

// Puts `link` into the pNext chain of `head`.
void Chain(auto& head, auto& link) {
  link.pNext = const_cast<void*>(head.pNext);
  head.pNext = &link;
}

}  // namespace isofuse::vulkan
