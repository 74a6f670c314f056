// Models named hf:owner/repo[/file.gguf], kept in the cache that huggingface_hub uses too.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "graph/status.h"

namespace isofuse::hub {

struct Settings {
  // From HF_ENDPOINT, HF_HUB_CACHE, HF_HOME, HF_TOKEN and HF_HUB_OFFLINE.
  static Settings FromEnvironment();

  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
};

enum class Need { kTokenizer, kWeights };  // kWeights includes the tokenizer.

// The local path of `model`. What the cache lacks is downloaded, with progress on stderr. A name
// that does not start with "hf:" is a path already.
absl::StatusOr<std::filesystem::path> Resolve(
    std::string_view model, Need need = Need::kWeights,
    const Settings& settings = Settings::FromEnvironment());

}  // namespace isofuse::hub
