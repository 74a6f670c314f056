// One-line messages about the files of a model.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "graph/status.h"

namespace isofuse {

// Text from a file, fit for a message: in quotes, on one line and cut short.
std::string Quoted(std::string_view text);

template <typename T>
std::string TypeInWords() {
  if constexpr (std::is_same_v<T, bool>) {
    return "a boolean";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_integral_v<T> ? "a 32-bit integer" : "a number";
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return "a string";
  } else {
    return "an array, each element " + TypeInWords<typename T::value_type>();
  }
}

// "path: problem", with the parts of `problem` joined by absl::StrCat.
template <typename... Parts>
absl::Status FileError(const std::filesystem::path& path, const Parts&... problem) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", problem...));
}

// Likewise for a file that is sound, but needs something that is not implemented.
template <typename... Parts>
absl::Status UnsupportedError(const std::filesystem::path& path, const Parts&... problem) {
  return absl::UnimplementedError(FileError(path, problem...).message());
}

}  // namespace isofuse
