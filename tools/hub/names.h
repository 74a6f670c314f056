// Names come from the user or the server and end up in paths, so each is checked first.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace isofuse::tools::hub {

// The files of a repository, as paths from its root.
using FileNames = std::set<std::string>;

struct ModelName {
  bool is_gguf() const { return !file.empty() || !quantisation.empty(); }

  std::string repository;  // "owner/repo"
  std::string revision = "main";
  std::string file;
  std::string quantisation;  // Such as "Q4_K_M", which picks a file.
};

// From "owner/repo", followed by "/file.gguf" or ":QUANTISATION", with "@revision" before or after
// that.
std::optional<ModelName> ParseModelName(std::string_view name);

// Whether this is a relative path that stays within its folder and has no control characters.
bool IsFileName(std::string_view file);

bool IsHex(std::string_view text, size_t digits);

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

}  // namespace isofuse::tools::hub
