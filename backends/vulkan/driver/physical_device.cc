#include "backends/vulkan/driver/physical_device.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/vulkan/driver/matrix_extension.h"

namespace isofuse::vulkan {
namespace {

constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";
constexpr uint32_t kWorkgroupThreads = 256;
constexpr uint32_t kMatrixSharedBytes = 48 << 10;
constexpr uint32_t kIntegerMatrixSharedBytes = 32 << 10;

// Each struct of features that matters here, chained if the device knows it.
struct Features {
  Features(bool size_control_known, bool matrices_known, bool dot_known) {
    Chain(all, v11);
    Chain(all, v12);
    if (size_control_known) Chain(all, size_control);
    if (matrices_known) Chain(all, matrices);
    if (dot_known) Chain(all, dot);
  }
  Features(const Features&) = delete;

  VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  MatrixFeatures matrices;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
};

struct Properties {
  Properties(bool size_control_known, bool dot_known) {
    Chain(all, v11);
    Chain(all, v12);
    if (size_control_known) Chain(all, size_control);
    if (dot_known) Chain(all, dot);
  }
  Properties(const Properties&) = delete;

  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties size_control = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
};

// Null if nothing is.
const char* WhatIsMissing(const Features& features, const Properties& properties) {
  const VkPhysicalDeviceLimits& limits = properties.all.properties.limits;
  if (!features.v12.bufferDeviceAddress) return "buffer device addresses";
  if (!features.v11.storageBuffer16BitAccess) return "16-bit storage";
  if (!(properties.v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT)) {
    return "subgroup shuffles";
  }
  if (std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) <
      kWorkgroupThreads) {
    return "workgroups of 256";
  }
  return nullptr;
}

DeviceKind KindOf(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return DeviceKind::kDiscrete;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return DeviceKind::kIntegrated;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? DeviceKind::kSoftware : DeviceKind::kOther;
}

// An integrated GPU may call only a sliver of its memory local, and use the rest just as well.
size_t UsableBytes(const VkPhysicalDeviceMemoryProperties& memory, bool unified) {
  size_t bytes = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (unified) {
      bytes += heap.size;
    } else if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) {
      bytes = std::max<size_t>(bytes, heap.size);
    }
  }
  return bytes;
}

// Prefers a queue without graphics, which leaves the desktop its own.
bool ChooseQueue(const Api& api, PhysicalDevice& device) {
  const auto families = Enumerate<VkQueueFamilyProperties>([&](auto count, auto items) {
    api.GetPhysicalDeviceQueueFamilyProperties(device.handle, count, items);
  });
  for (const VkQueueFlags unwanted : {VkQueueFlags{VK_QUEUE_GRAPHICS_BIT}, VkQueueFlags{0}}) {
    for (uint32_t index = 0; index < families.size(); ++index) {
      const VkQueueFlags flags = families[index].queueFlags;
      if (!(flags & VK_QUEUE_COMPUTE_BIT) || (flags & unwanted)) continue;
      device.queue_family = index;
      device.timestamp_bits = families[index].timestampValidBits;
      return true;
    }
  }
  return false;
}

// A mode that cannot be set for f32 alone is left as it is.
FloatControls ControlsOf(const VkPhysicalDeviceVulkan12Properties& v12) {
  constexpr auto kTied = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  return {
      .subnormals = v12.shaderDenormPreserveFloat32 && v12.denormBehaviorIndependence != kTied,
      .special_numbers = v12.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE,
      .nearest_even = v12.shaderRoundingModeRTEFloat32 && v12.roundingModeIndependence != kTied};
}

DeviceFacts FactsOf(const PhysicalDevice& device, const Properties& properties) {
  const DeviceKind kind = KindOf(device.properties.deviceType);
  const bool unified = kind == DeviceKind::kIntegrated || kind == DeviceKind::kSoftware;
  const auto subgroup = static_cast<int>(properties.v11.subgroupSize);
  const auto& sizes = properties.size_control;
  const bool sized =
      device.full_subgroups && (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  return {.name = device.properties.deviceName,
          .driver = absl::StrCat(properties.v12.driverName, " ", properties.v12.driverInfo),
          .vendor = device.properties.vendorID,
          .kind = kind,
          .memory_bytes = UsableBytes(device.memory, unified),
          .unified_memory = unified,
          .subgroup = subgroup,
          .min_subgroup = sized ? static_cast<int>(sizes.minSubgroupSize) : subgroup,
          .max_subgroup = sized ? static_cast<int>(sizes.maxSubgroupSize) : subgroup,
          .mixed_sign_dot =
              properties.dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE,
          .floats = ControlsOf(properties.v12)};
}

// For a device that has cooperative matrices.
void NoteMatrices(const Api& api, const Features& features, PhysicalDevice& device) {
  const std::vector<MatrixShape> shapes = MatrixShapes(api, device.handle);
  const uint32_t shared_bytes = device.properties.limits.maxComputeSharedMemorySize;
  DeviceFacts& facts = device.facts;
  facts.matrices = features.v12.shaderFloat16 && facts.min_subgroup <= 32 &&
                   facts.max_subgroup >= 32 && shared_bytes >= kMatrixSharedBytes &&
                   std::ranges::count(shapes, MatrixShape{}) > 0;
  if (features.v12.shaderInt8 && device.full_subgroups && shared_bytes >= kIntegerMatrixSharedBytes)
    facts.integer_shape = ChooseIntegerShape(shapes);
}

absl::StatusOr<PhysicalDevice> Examine(const Api& api, VkPhysicalDevice handle) {
  PhysicalDevice device = {.handle = handle};
  api.GetPhysicalDeviceProperties(handle, &device.properties);
  api.GetPhysicalDeviceMemoryProperties(handle, &device.memory);
  const auto lacks = [&](const char* what) {
    return absl::UnavailableError(absl::StrCat(device.properties.deviceName, " lacks ", what));
  };
  if (device.properties.apiVersion < VK_API_VERSION_1_2) return lacks("Vulkan 1.2");
  if (!ChooseQueue(api, device)) return lacks("a compute queue");

  const auto extensions = Enumerate<VkExtensionProperties>([&](auto count, auto items) {
    api.EnumerateDeviceExtensionProperties(handle, nullptr, count, items);
  });
  const auto has = [&](const char* name) {
    return std::ranges::any_of(extensions, [&](const VkExtensionProperties& extension) {
      return std::strcmp(extension.extensionName, name) == 0;
    });
  };
  const bool size_control = has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  const bool dot = has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  Features features(size_control, has(kMatrixExtension), dot);
  Properties properties(size_control, dot);
  api.GetPhysicalDeviceFeatures2(handle, &features.all);
  api.GetPhysicalDeviceProperties2(handle, &properties.all);
  if (const char* missing = WhatIsMissing(features, properties)) return lacks(missing);

  device.max_allocation = properties.v11.maxMemoryAllocationSize;
  device.full_subgroups =
      features.size_control.subgroupSizeControl && features.size_control.computeFullSubgroups;
  device.portability_subset = has(kPortabilitySubset);
  device.memory_budget = has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  device.facts = FactsOf(device, properties);
  if (device.facts.subgroup < 4) return lacks("subgroups of 4 or more");
  device.facts.integer_dots = features.dot.shaderIntegerDotProduct;
  if (features.matrices.cooperativeMatrix && features.v12.vulkanMemoryModel)
    NoteMatrices(api, features, device);
  return device;
}

}  // namespace

absl::StatusOr<std::vector<PhysicalDevice>> FindDevices(const Api& api) {
  std::vector<PhysicalDevice> devices;
  std::vector<std::string> refusals;
  for (VkPhysicalDevice handle : Enumerate<VkPhysicalDevice>([&](auto count, auto items) {
         api.EnumeratePhysicalDevices(api.instance, count, items);
       })) {
    absl::StatusOr<PhysicalDevice> device = Examine(api, handle);
    if (device.ok()) {
      devices.push_back(*std::move(device));
    } else {
      refusals.emplace_back(device.status().message());
    }
  }
  if (devices.empty()) {
    return absl::UnavailableError(refusals.empty() ? "no Vulkan device"
                                                   : absl::StrJoin(refusals, "; "));
  }
  std::ranges::stable_sort(devices, {}, [](const PhysicalDevice& d) { return d.facts.kind; });
  return devices;
}

Footprint UnusedBytes(const Api& api, const PhysicalDevice& physical) {
  VkPhysicalDeviceMemoryProperties2 memory = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  if (physical.memory_budget) Chain(memory, budget);
  api.GetPhysicalDeviceMemoryProperties2(physical.handle, &memory);
  VkPhysicalDeviceMemoryProperties& unused = memory.memoryProperties;
  size_t host = 0;
  for (uint32_t i = 0; i < unused.memoryHeapCount; ++i) {
    VkMemoryHeap& heap = unused.memoryHeaps[i];
    if (physical.memory_budget)
      heap.size = budget.heapBudget[i] - std::min(budget.heapBudget[i], budget.heapUsage[i]);
    if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)) host = std::max<size_t>(host, heap.size);
  }
  const size_t own = UsableBytes(unused, physical.facts.unified_memory);
  return {own, physical.facts.unified_memory ? own : host};
}

absl::StatusOr<VkDevice> CreateLogicalDevice(const Api& api, const PhysicalDevice& physical) {
  const DeviceFacts& facts = physical.facts;
  const bool matrices = facts.matrices || facts.integer_shape;
  Features features(physical.full_subgroups, matrices, facts.integer_dots);
  features.v11.storageBuffer16BitAccess = VK_TRUE;
  features.v12.bufferDeviceAddress = VK_TRUE;
  features.v12.timelineSemaphore = VK_TRUE;
  features.v12.shaderFloat16 = facts.matrices;
  features.v12.shaderInt8 = facts.integer_shape.has_value();
  features.v12.vulkanMemoryModel = matrices;
  features.size_control.subgroupSizeControl = VK_TRUE;
  features.size_control.computeFullSubgroups = VK_TRUE;
  features.matrices.cooperativeMatrix = VK_TRUE;
  features.dot.shaderIntegerDotProduct = VK_TRUE;

  std::vector<const char*> extensions;
  if (physical.full_subgroups) extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  if (matrices) extensions.push_back(kMatrixExtension);
  if (facts.integer_dots) extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  if (physical.portability_subset) extensions.push_back(kPortabilitySubset);

  const float priority = 0.5f;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = physical.queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.all,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  RETURN_IF_ERROR(Check(api.CreateDevice(physical.handle, &info, nullptr, &device),
                        "open " + physical.facts.name));
  return device;
}

}  // namespace isofuse::vulkan
