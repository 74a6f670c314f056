// safetensors: the length of a JSON header, the header with each tensor's place, then their data.
#pragma once

#include <cstddef>
#include <filesystem>

#include "graph/status.h"
#include "models/files/tensors.h"

namespace isofuse {

inline constexpr size_t kMaxSafetensorsHeaderBytes = size_t{8} << 20;

// Adds the file's tensors to `tensors`.
absl::Status ReadSafetensors(const std::filesystem::path& path, Tensors& tensors);

}  // namespace isofuse
