// Which of a repository's files a model needs.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "graph/status.h"
#include "tools/hub/hub.h"
#include "tools/hub/names.h"

namespace isofuse::hub {

// Sees to it that the named file is in the snapshot. False if the repository has no such file.
using Obtain = std::function<absl::StatusOr<bool>(const std::string&)>;

// Obtains each needed file, and returns the path to open. kNotFound if a required one is missing.
absl::StatusOr<std::filesystem::path> GatherFiles(const ModelName& model, Need need,
                                                  const std::filesystem::path& snapshot,
                                                  const Obtain& obtain);

}  // namespace isofuse::hub
