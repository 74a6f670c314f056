#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

#include "graph/status.h"
#include "tools/hub/hub.h"

namespace isofuse::hub {

struct RemoteFile {
  std::string name;
  std::string url;
  uint64_t size = 0;
  std::string hash;  // Git's SHA-1 for a small file, SHA-256 for a large one.
};

// The newest commit of a repository's main branch, as the hub's API describes it.
class Remote {
 public:
  static absl::StatusOr<Remote> Open(const Settings& settings, const std::string& repository);

  const std::string& commit() const { return commit_; }
  const std::set<std::string>& names() const { return names_; }

  // `name` is one of names().
  absl::StatusOr<RemoteFile> Describe(const std::string& name);

 private:
  absl::StatusOr<nlohmann::json> Ask(const std::string& question) const;
  absl::Status ListFolder(const std::string& folder);

  Settings settings_;
  std::string repository_;
  std::string commit_;
  std::set<std::string> names_;
  std::map<std::string, RemoteFile> listed_;
};

}  // namespace isofuse::hub
