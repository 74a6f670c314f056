// Models named hf:owner/repo, kept in the cache that huggingface_hub uses too.
#pragma once

#include <filesystem>
#include <string>

#include "tools/hub/settings.h"

namespace isofuse::tools::hub {

enum class Need { kTokenizer, kWeights };  // kWeights includes the tokenizer.

// The local path of `model`. What the cache lacks is downloaded, with progress on stderr. A name
// that does not start with "hf:" is a path already. Throws Failure.
std::filesystem::path Resolve(const std::string& model, Need need, const Settings& settings);

}  // namespace isofuse::tools::hub
