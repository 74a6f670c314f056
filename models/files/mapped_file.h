#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "graph/status.h"

namespace isofuse {

// A whole file, mapped read-only. Copies share the mapping, which lasts as long as any of them.
class MappedFile {
 public:
  // Also refuses what a failed download leaves behind: nothing, a Git LFS pointer or a web page.
  static absl::StatusOr<MappedFile> Open(const std::filesystem::path& path);

  // Stands for bytes that the caller keeps alive. Errors call them `name`.
  static MappedFile Borrow(std::span<const std::byte> bytes, std::filesystem::path name);

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(text_)); }
  std::string_view text() const { return text_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  std::filesystem::path path_;
  std::string_view text_;
  std::shared_ptr<const void> owner_;
};

// `text` without a UTF-8 byte order mark at its start.
std::string_view WithoutBom(std::string_view text);

}  // namespace isofuse
