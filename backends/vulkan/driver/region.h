#pragma once

#include <cstddef>

#include "backends/vulkan/driver/api.h"
#include "backends/vulkan/shaders/interface.h"

namespace isofuse::vulkan {

// A range of a buffer. Shaders reach it by address, so no descriptor limits its size.
struct Region {
  Region Part(size_t start, size_t size) const {
    return {buffer, offset + start, size, address + start, mapped ? mapped + start : nullptr};
  }

  bool Overlaps(const Region& other) const {
    return address < other.address + other.bytes && other.address < address + bytes;
  }

  VkBuffer buffer = VK_NULL_HANDLE;
  size_t offset = 0;
  size_t bytes = 0;
  Address address = 0;
  std::byte* mapped = nullptr;  // Null unless the host reads and writes it directly.
};

}  // namespace isofuse::vulkan
