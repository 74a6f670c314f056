#pragma once

#include <memory>
#include <string>

#include "backends/hooks.h"
#include "backends/vulkan/device.h"
#include "backends/vulkan/pipelines.h"
#include "backends/vulkan/settings.h"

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
