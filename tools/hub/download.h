#pragma once

#include <filesystem>

#include "tools/hub/remote.h"

namespace isofuse::tools::hub {

// Makes `blob` hold `file`. Bytes gather in <blob>.incomplete, where a later call resumes, and get
// the blob's name only once they are on the disk and match the hash. Processes take turns by
// `lock`.
void Download(const Settings& settings, const RemoteFile& file, const std::filesystem::path& blob,
              const std::filesystem::path& lock);

}  // namespace isofuse::tools::hub
