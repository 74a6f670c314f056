// Names come from the user or the server and end up in paths, so each is checked first.
#pragma once

#include <string>
#include <string_view>

#include "graph/status.h"

namespace isofuse::hub {

struct ModelName {
  std::string repository;  // "owner/repo"
  std::string file;        // A GGUF file, or empty for the folder.
};

// From "owner/repo[/file.gguf]".
absl::StatusOr<ModelName> ParseModelName(std::string_view name);

// Accepts a relative path that stays within its folder and has no control characters.
absl::Status CheckFileName(const std::string& file);

bool IsHex(std::string_view text, size_t digits);

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

}  // namespace isofuse::hub
