// GGUF, versions 2 and 3: typed metadata, a table of tensors, then their data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/status.h"
#include "models/files/mapped_file.h"
#include "models/files/tensors.h"

namespace isofuse {

inline constexpr size_t kMaxGgufKeys = 1 << 16;
inline constexpr size_t kMaxGgufArrayLength = 1 << 21;

class Gguf {
 public:
  // Reads the metadata only, so it also opens a file whose tensors are missing or unsupported.
  static absl::StatusOr<Gguf> Open(const std::filesystem::path& path);
  static absl::StatusOr<Gguf> Parse(MappedFile file);

  const std::filesystem::path& path() const { return file_.path(); }

  bool Has(std::string_view key) const { return values_.contains(key); }
  bool IsArray(std::string_view key) const;

  // T is bool, int, float, std::string_view, or a std::vector of one of the last three. Strings
  // point into the file. A missing key, another type or a number out of range is an error.
  template <typename T>
  absl::StatusOr<T> Get(std::string_view key) const;

  template <typename T>
  absl::StatusOr<T> GetOr(std::string_view key, T absent) const {
    return Has(key) ? Get<T>(key) : absl::StatusOr<T>(std::move(absent));
  }

  // The tensors of this file and, if it is the first part of a split model, of the other parts.
  absl::StatusOr<Tensors> ReadTensors() const;

 private:
  absl::Status ReadOwnTensors(Tensors& tensors) const;

  MappedFile file_;
  std::map<std::string_view, size_t> values_;  // Where each key's type and value begin.
  uint64_t tensor_count_ = 0;
  size_t tensor_table_ = 0;
};

}  // namespace isofuse
