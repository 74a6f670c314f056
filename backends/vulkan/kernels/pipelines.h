#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/vulkan/driver/device.h"
#include "backends/vulkan/kernels/kernel.h"
#include "backends/vulkan/kernels/startup_cache.h"

namespace isofuse::vulkan {

// All that Vulkan guarantees.
inline constexpr size_t kPushBytes = 128;

// A device's pipelines, each compiled when it is first wanted. Any thread may use it.
class Pipelines {
 public:
  static absl::StatusOr<std::unique_ptr<Pipelines>> Create(const Device& device,
                                                           StartupCache cache);

  VkPipelineLayout layout() const { return layout_.get(); }

  // Compiles those that are new, in parallel, and updates the start-up cache.
  absl::StatusOr<std::vector<VkPipeline>> Get(std::span<const Kernel> kernels);

  // The settings that tuning found for a model; empty if there are none.
  std::string TuningOf(uint64_t model);
  absl::Status KeepTuning(uint64_t model, const std::string& settings);

 private:
  Pipelines(const Device& device, StartupCache cache) : device_(device), cache_(std::move(cache)) {}

  absl::StatusOr<Owned<VkPipeline>> Compile(const Kernel& kernel) const;
  std::vector<uint8_t> DriverData() const;

  const Device& device_;
  const StartupCache cache_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> driver_cache_;

  std::mutex mutex_;
  std::map<Kernel, Owned<VkPipeline>> pipelines_;
  std::map<uint64_t, std::string> tunings_;
  size_t stored_bytes_ = 0;
};

}  // namespace isofuse::vulkan
