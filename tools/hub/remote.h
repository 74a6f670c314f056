#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tools/hub/names.h"
#include "tools/hub/settings.h"

namespace isofuse::tools::hub {

struct RemoteFile {
  std::string name;
  std::string url;
  uint64_t size = 0;
  std::string hash;  // Git's SHA-1 for a small file, SHA-256 for a large one.
};

// A commit of a repository, as the hub's API describes it.
class Remote {
 public:
  // `revision` is a branch, a tag or a commit.
  Remote(Settings settings, std::string repository, const std::string& revision);

  const Settings& settings() const { return settings_; }
  const std::string& commit() const { return commit_; }
  const FileNames& names() const { return names_; }

  // `name` is one of names().
  RemoteFile Describe(const std::string& name);

 private:
  // Gives `take` each page of the answer.
  void Ask(const std::string& question,
           const std::function<void(const nlohmann::json&)>& take) const;
  void ListFolder(const std::string& folder);

  Settings settings_;
  std::string repository_;
  std::string commit_;
  FileNames names_;
  std::map<std::string, RemoteFile> listed_;
};

}  // namespace isofuse::tools::hub
