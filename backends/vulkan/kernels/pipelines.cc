#include "backends/vulkan/kernels/pipelines.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "backends/vulkan/driver/parallel.h"
#include "backends/vulkan/kernels/spirv.h"

namespace isofuse::vulkan {

absl::StatusOr<std::unique_ptr<Pipelines>> Pipelines::Create(const Device& device,
                                                             StartupCache cache) {
  const Api& api = device.api();
  CacheContents contents = cache.Read();
  std::unique_ptr<Pipelines> made(new Pipelines(device, std::move(cache)));
  made->tunings_ = std::move(contents.tunings);
  made->stored_bytes_ = contents.pipelines.size();
  const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushBytes};
  ASSIGN_OR_RETURN(made->layout_,
                   device.Create(api.CreatePipelineLayout, api.DestroyPipelineLayout,
                                 {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                  .pushConstantRangeCount = 1,
                                  .pPushConstantRanges = &range},
                                 "lay out pipelines"));
  ASSIGN_OR_RETURN(made->driver_cache_,
                   device.Create(api.CreatePipelineCache, api.DestroyPipelineCache,
                                 {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                  .initialDataSize = contents.pipelines.size(),
                                  .pInitialData = contents.pipelines.data()},
                                 "make a pipeline cache"));
  return made;
}

absl::StatusOr<Owned<VkPipeline>> Pipelines::Compile(const Kernel& kernel) const {
  const Api& api = device_.api();
  const PhysicalDevice& physical = device_.physical();
  const std::vector<uint32_t> code =
      ForDriver(SpirvOf(kernel.shader), kernel.portable ? physical.facts.floats : FloatControls(),
                kernel.integer_dots);
  ASSIGN_OR_RETURN(const Owned<VkShaderModule> module,
                   device_.Create(api.CreateShaderModule, api.DestroyShaderModule,
                                  {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = code.size() * sizeof(uint32_t),
                                   .pCode = code.data()},
                                  "load a shader"));

  // Constant 0 is the workgroup's size. The rest are the kernel's fields, and then the device's.
  const struct {
    Kernel kernel;
    IntegerShape shape;
  } values = {kernel, physical.facts.integer_shape.value_or(IntegerShape())};
  constexpr uint32_t kConstants = sizeof(values) / sizeof(uint32_t);
  std::array<VkSpecializationMapEntry, kConstants> entries;
  for (uint32_t id = 0; id < kConstants; ++id) entries[id] = {id, 4 * id, 4};
  entries[0].offset = offsetof(Kernel, threads);
  const VkSpecializationInfo constants = {kConstants, entries.data(), sizeof(values), &values};

  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = kernel.subgroup};
  if (physical.full_subgroups) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  if (physical.facts.min_subgroup != physical.facts.max_subgroup) Chain(info.stage, size);
  VkPipeline pipeline = VK_NULL_HANDLE;
  RETURN_IF_ERROR(Check(api.CreateComputePipelines(device_.handle(), driver_cache_.get(), 1, &info,
                                                   nullptr, &pipeline),
                        "compile a shader"));
  return device_.Own(pipeline, api.DestroyPipeline);
}

absl::StatusOr<std::vector<VkPipeline>> Pipelines::Get(std::span<const Kernel> kernels) {
  const std::lock_guard lock(mutex_);
  std::vector<Kernel> missing;
  for (const Kernel& kernel : kernels) {
    if (!pipelines_.contains(kernel) && !std::ranges::count(missing, kernel)) {
      missing.push_back(kernel);
    }
  }
  std::vector<absl::StatusOr<Owned<VkPipeline>>> compiled(missing.size());
  InParallel(missing.size(), [&](size_t i) { compiled[i] = Compile(missing[i]); });
  for (size_t i = 0; i < missing.size(); ++i) {
    RETURN_IF_ERROR(compiled[i].status());
    pipelines_[missing[i]] = *compiled[i];
  }
  if (!missing.empty() && !cache_.path.empty()) {
    std::vector<uint8_t> data = DriverData();
    if (std::exchange(stored_bytes_, data.size()) != data.size()) {
      // Another process may have tuned a model meanwhile. A failure here costs only time.
      cache_.Write({std::move(data), cache_.Read().tunings}).IgnoreError();
    }
  }
  std::vector<VkPipeline> found;
  found.reserve(kernels.size());
  for (const Kernel& kernel : kernels) found.push_back(pipelines_[kernel].get());
  return found;
}

std::vector<uint8_t> Pipelines::DriverData() const {
  size_t bytes = 0;
  const auto fetch = [&](void* data) {
    return device_.api().GetPipelineCacheData(device_.handle(), driver_cache_.get(), &bytes, data);
  };
  if (fetch(nullptr) != VK_SUCCESS) return {};
  std::vector<uint8_t> data(bytes);
  data.resize(fetch(data.data()) == VK_SUCCESS ? bytes : 0);
  return data;
}

std::string Pipelines::TuningOf(uint64_t model) {
  const std::lock_guard lock(mutex_);
  return tunings_.contains(model) ? tunings_[model] : "";
}

absl::Status Pipelines::KeepTuning(uint64_t model, const std::string& settings) {
  const std::lock_guard lock(mutex_);
  CacheContents contents = {DriverData(), cache_.Read().tunings};
  contents.tunings[model] = tunings_[model] = settings;
  return cache_.Write(contents);
}

}  // namespace isofuse::vulkan
