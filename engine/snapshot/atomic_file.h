#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "graph/status.h"

namespace isofuse {

// A file that appears whole or not at all. It is written beside its destination, readable by its
// owner alone, and removed again unless it is committed.
class AtomicFile {
 public:
  AtomicFile() = default;
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  absl::Status Open(const std::filesystem::path& destination);
  absl::Status WriteAt(size_t offset, std::span<const std::byte> bytes);
  absl::Status Commit();

 private:
  absl::Status Failure() const;

  std::filesystem::path destination_;
  std::string partial_;
  int descriptor_ = -1;
};

}  // namespace isofuse
