// One-line messages about the files of a model.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "graph/status.h"

namespace isofuse {

// Text from a file, fit for a message: in quotes, on one line and cut short.
std::string Quoted(std::string_view text);

// "path: problem", with the parts of `problem` joined by absl::StrCat.
template <typename... Parts>
absl::Status FileError(const std::filesystem::path& path, const Parts&... problem) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", problem...));
}

}  // namespace isofuse
