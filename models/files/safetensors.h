// safetensors: the length of a JSON header, the header with each tensor's place, then their data.
#pragma once

#include <filesystem>

#include "graph/status.h"
#include "models/files/tensors.h"

namespace isofuse {

// Adds the file's tensors to `tensors`.
absl::Status ReadSafetensors(const std::filesystem::path& path, Tensors& tensors);

}  // namespace isofuse
