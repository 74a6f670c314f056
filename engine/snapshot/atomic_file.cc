#include "engine/snapshot/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "engine/base/errors.h"

namespace isofuse {

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

absl::Status AtomicFile::Open(const std::filesystem::path& destination) {
  destination_ = destination;
  std::error_code ignored;  // What keeps a path from being looked at keeps it from being written.
  const std::filesystem::file_status existing = std::filesystem::status(destination, ignored);
  if (std::filesystem::is_regular_file(existing)) {
    destination_ = std::filesystem::canonical(destination);  // Keeps a symbolic link to it.
  } else if (std::filesystem::exists(existing)) {
    return Invalid("cannot write ", destination.string(), ": it is not a regular file");
  }
  constexpr std::string_view kSuffix = ".partial";
  partial_ = destination_.string().append(".XXXXXX").append(kSuffix);
  descriptor_ = mkostemps(partial_.data(), kSuffix.size(), O_CLOEXEC);
  return descriptor_ < 0 ? Failure() : absl::OkStatus();
}

absl::Status AtomicFile::WriteAt(size_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) return Failure();
    offset += written;
    bytes = bytes.subspan(written);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  if (fsync(descriptor_) != 0 || std::rename(partial_.c_str(), destination_.c_str()) != 0) {
    return Failure();
  }
  partial_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::Failure() const {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", destination_.string()));
}

}  // namespace isofuse
