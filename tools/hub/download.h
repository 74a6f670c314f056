#pragma once

#include <filesystem>
#include <string>

#include "graph/status.h"
#include "tools/hub/remote.h"

namespace isofuse::hub {

// Makes `blob` hold `file`. Bytes gather in <blob>.incomplete, where a later call resumes, and get
// the blob's name only once they are on the disk and match the hash. Processes take turns by
// `lock`.
absl::Status Download(const RemoteFile& file, const std::string& token,
                      const std::filesystem::path& blob, const std::filesystem::path& lock);

}  // namespace isofuse::hub
