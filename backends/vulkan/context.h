#pragma once

#include <memory>
#include <string>

#include "backends/contract/hooks.h"
#include "backends/vulkan/driver/device.h"
#include "backends/vulkan/driver/settings.h"
#include "backends/vulkan/kernels/pipelines.h"

namespace isofuse::vulkan {

// What the programs of one back end share.
struct Context {
  std::shared_ptr<Device> device;
  std::shared_ptr<Pipelines> pipelines;
  Settings settings;      // From the device table, with the overrides.
  std::string overrides;  // The user's, which tuning leaves alone.
  BackendHooks hooks;
};

}  // namespace isofuse::vulkan
