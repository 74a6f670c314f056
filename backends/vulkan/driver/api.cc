#include "backends/vulkan/driver/api.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace isofuse::vulkan {
namespace {

absl::StatusOr<Api> OpenLoader() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) {
    return absl::UnavailableError(absl::StrCat("no Vulkan loader: ", dlerror()));
  }
  Api api;
  api.GetInstanceProcAddr =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(api.GetInstanceProcAddr(nullptr, "vkCreateInstance"));
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "isofuse",
                                         .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  const VkResult result = create(&info, nullptr, &api.instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return absl::UnavailableError("no Vulkan driver");
  RETURN_IF_ERROR(Check(result, "start"));

#define ISOFUSE_LOAD(name)                                                                      \
  api.name = reinterpret_cast<PFN_vk##name>(api.GetInstanceProcAddr(api.instance, "vk" #name)); \
  if (api.name == nullptr) return absl::UnavailableError("the Vulkan loader is older than 1.2");
  ISOFUSE_VULKAN_FUNCTIONS(ISOFUSE_LOAD)
#undef ISOFUSE_LOAD
  return api;
}

}  // namespace

const absl::StatusOr<Api>& LoadApi() {
  static const auto* const api = new absl::StatusOr<Api>(OpenLoader());
  return *api;
}

absl::Status Check(VkResult result, std::string_view doing) {
  if (result >= VK_SUCCESS) return absl::OkStatus();
  const std::string failure = absl::StrCat("Vulkan could not ", std::string(doing), ": ");
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return absl::ResourceExhaustedError(failure + "out of device memory");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return absl::ResourceExhaustedError(failure + "out of host memory");
    case VK_ERROR_DEVICE_LOST:
      return absl::InternalError(failure + "the device was lost; load the model again");
    default:
      return absl::InternalError(absl::StrCat(failure, "error ", static_cast<int>(result)));
  }
}

}  // namespace isofuse::vulkan
