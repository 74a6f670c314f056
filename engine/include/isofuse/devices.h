// What this build can run on.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "isofuse/result.h"

namespace isofuse {

// A GPU, or the CPU.
struct Device {
  std::string backend;      // As in LoadOptions::backend.
  int index = 0;            // As in LoadOptions::device.
  std::string name;         // The maker's name for it.
  size_t memory_bytes = 0;  // In all, whether free or not.
  std::string details;      // One line on how the back end uses it.
};

// The names of the back ends, best first, whether or not they can run here.
ISOFUSE_API std::vector<std::string> Backends();

// The devices of one back end. An error says why it has none here.
ISOFUSE_API Result<std::vector<Device>> Devices(const std::string& backend);

// The library's version, such as "0.1.0".
ISOFUSE_API const char* Version();

}  // namespace isofuse
