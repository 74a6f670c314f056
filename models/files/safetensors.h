// safetensors: the length of a JSON header, the header with each tensor's place, then their data.
#pragma once

#include <filesystem>
#include <string_view>

#include "graph/status.h"
#include "models/files/tensors.h"

namespace isofuse {

// Adds the file's tensors to `tensors`, but for those whose names `skip` picks.
absl::Status ReadSafetensors(const std::filesystem::path& path, Tensors& tensors,
                             bool (*skip)(std::string_view name) = nullptr);

}  // namespace isofuse
