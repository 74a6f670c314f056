// Refuses a model that cannot run before its weights are downloaded. The library is the judge: it
// is shown what there is so far, and only complaints that more bytes would not answer count.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/hub/remote.h"

namespace isofuse::tools::hub {

// `snapshot` holds the model's configuration.
void VetFolder(const std::filesystem::path& snapshot);

// Fetches the start of each part.
void VetGguf(Remote& remote, const std::vector<std::string>& parts);

}  // namespace isofuse::tools::hub
