#include "backends/registry/registry.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/cpu/cpu_backend.h"
#ifdef ISOFUSE_HAS_CUDA
#include "backends/cuda/cuda_backend.h"
#endif
#ifdef ISOFUSE_HAS_VULKAN
#include "backends/vulkan/vulkan_backend.h"
#endif

namespace isofuse {
namespace {

struct Entry {
  const char* name;
  // Null when the back end is left out of this build.
  absl::StatusOr<std::vector<DeviceDescription>> (*list)() = nullptr;
  absl::StatusOr<std::unique_ptr<Backend>> (*open)(const BackendOptions&) = nullptr;
};

constexpr std::array kBackends = {
#ifdef ISOFUSE_HAS_CUDA
    Entry{"cuda", cuda::ListDevices, cuda::Open},
#else
    Entry{"cuda"},
#endif
#ifdef ISOFUSE_HAS_VULKAN
    Entry{"vulkan", vulkan::ListDevices, vulkan::Open},
#else
    Entry{"vulkan"},
#endif
    Entry{"cpu", cpu::ListDevices, cpu::Open},
};

absl::StatusOr<Entry> Find(const std::string& name) {
  for (const Entry& entry : kBackends) {
    if (name != entry.name) continue;
    if (entry.open != nullptr) return entry;
    return absl::UnavailableError(absl::StrCat("this build has no ", name, " back end"));
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown back end '", name, "'; choose auto, ",
                                                 absl::StrJoin(BackendNames(), " or ")));
}

// The CPU comes last and always has a device. It is faster than any GPU that it imitates.
std::string FirstWithDevice(BackendOptions options) {
  const std::vector<std::string> names = BackendNames();
  for (const std::string& name : names) {
    options.name = name;
    const auto devices = ListDevices(name);
    if (devices.ok() && !devices->front().software && WhyNotPortable(options).empty()) return name;
  }
  return names.back();
}

}  // namespace

std::vector<std::string> BackendNames() {
  std::vector<std::string> names;
  names.reserve(kBackends.size());
  for (const Entry& entry : kBackends) names.emplace_back(entry.name);
  return names;
}

absl::StatusOr<std::vector<DeviceDescription>> ListDevices(const std::string& backend) {
  ASSIGN_OR_RETURN(const Entry entry, Find(backend));
  return entry.list();
}

std::string WhyNotPortable(const BackendOptions& options) {
  if (!options.portable) return "";
  const absl::Status opened = OpenBackend(options).status();
  return absl::IsUnimplemented(opened) ? std::string(opened.message()) : "";
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const BackendOptions& options) {
  if (options.portable && options.name == "cuda") {
    return absl::UnimplementedError(
        "the cuda back end has no portable arithmetic; vulkan and cpu have it");
  }
  ASSIGN_OR_RETURN(const Entry entry,
                   Find(options.name == "auto" ? FirstWithDevice(options) : options.name));
  ASSIGN_OR_RETURN(const std::vector<DeviceDescription> devices, entry.list());
  if (options.device < 0 || options.device >= std::ssize(devices)) {
    return absl::InvalidArgumentError(absl::StrCat("there is no ", entry.name, " device ",
                                                   options.device, "; this machine has ",
                                                   devices.size()));
  }
  return entry.open(options);
}

}  // namespace isofuse
