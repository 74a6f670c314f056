// One repository's part of the Hugging Face cache:
//
//   blobs/<hash>                 a file's bytes
//   snapshots/<commit>/<name>    a link to its blob
//   .no_exist/<commit>/<name>    says that the commit has no such file
//   refs/main                    the commit in use
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "graph/status.h"
#include "tools/hub/remote.h"

namespace isofuse::hub {

// Methods throw std::filesystem::filesystem_error.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  std::optional<std::string> ReadMainCommit() const;
  absl::Status WriteMainCommit(const std::string& commit) const;

  std::filesystem::path Snapshot(const std::string& commit) const;

  bool IsMarkedAbsent(const std::string& commit, const std::string& name) const;
  void MarkAbsent(const std::string& commit, const std::string& name) const;

  // Downloads `file` unless its blob is there, and links it into the snapshot.
  absl::Status Add(const std::string& commit, const RemoteFile& file,
                   const std::string& token) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace isofuse::hub
