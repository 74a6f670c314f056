// Compiled pipelines and tuned settings, kept between runs in a file for each device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "backends/vulkan/driver/physical_device.h"

namespace isofuse::vulkan {

struct CacheContents {
  std::vector<uint8_t> pipelines;           // As the driver gave them.
  std::map<uint64_t, std::string> tunings;  // Settings, by the shapes of a model.
};

struct StartupCache {
  // In $XDG_CACHE_HOME/isofuse or ~/.cache/isofuse.
  static StartupCache For(const PhysicalDevice& device);

  // Empty if the file is missing, damaged or made under another key.
  CacheContents Read() const;

  // Replaces the file in one step.
  absl::Status Write(const CacheContents& contents) const;

  std::filesystem::path path;  // Empty if there is no cache.
  std::string key;
};

}  // namespace isofuse::vulkan
