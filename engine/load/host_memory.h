#pragma once

#include <cstddef>
#include <filesystem>

namespace isofuse {

// What this process could still take without swapping, within any limit of its container.
size_t AvailableHostBytes(const std::filesystem::path& root = "/");

}  // namespace isofuse
