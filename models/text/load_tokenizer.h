#pragma once

#include <filesystem>

#include "graph/status.h"
#include "models/text/tokenizer.h"

namespace isofuse {

class Gguf;

// From a Hugging Face folder's tokenizer.json and, if it is there, tokenizer_config.json.
absl::StatusOr<Tokenizer> LoadTokenizer(const std::filesystem::path& folder);

// From the keys under "tokenizer.ggml".
absl::StatusOr<Tokenizer> LoadTokenizer(const Gguf& file);

}  // namespace isofuse
