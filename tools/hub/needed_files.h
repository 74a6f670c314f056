// Which of a repository's files a model needs.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tools/hub/hub.h"
#include "tools/hub/names.h"

namespace isofuse::tools::hub {

// A commit's files, and how to come by them. The functions throw Failure.
struct Supply {
  std::filesystem::path snapshot;
  FileNames names;
  // Sees to it that the named file is in the snapshot.
  std::function<void(const std::string& name)> obtain;
  // May refuse the model before its weights are obtained: by a GGUF's parts, or else by the
  // configuration in the snapshot.
  std::function<void(const std::vector<std::string>& gguf_parts)> vet = [](auto&) {};
};

// Obtains each needed file, and returns the path to open.
std::filesystem::path GatherFiles(const ModelName& model, Need need, const Supply& supply);

}  // namespace isofuse::tools::hub
