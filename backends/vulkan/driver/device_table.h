#pragma once

#include "backends/vulkan/driver/device_facts.h"
#include "backends/vulkan/driver/settings.h"

namespace isofuse::vulkan {

struct TableChoice {
  const char* row;  // Which devices the row is for.
  bool tested;      // Whether the back end has ever run on one of them.
  Settings settings;
};

// What the first matching row of the table makes of a device.
TableChoice ConsultTable(const DeviceFacts& device);

}  // namespace isofuse::vulkan
