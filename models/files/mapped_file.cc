#include "models/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

absl::Status SystemError(const std::filesystem::path& path) {
  const int number = errno;
  const absl::Status error = FileError(path, std::generic_category().message(number));
  return number == ENOENT ? absl::NotFoundError(error.message()) : error;
}

absl::Status CheckIsNotStandIn(const MappedFile& file) {
  std::string start = absl::AsciiStrToLower(std::string(WithoutBom(file.text()).substr(0, 256)));
  absl::StripLeadingAsciiWhitespace(&start);
  if (start.starts_with("version https://git-lfs")) {
    return FileError(file.path(), "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    return FileError(file.path(), "is an HTML page, not the file itself; download it again");
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view WithoutBom(std::string_view text) {
  constexpr std::string_view kBom = "\xef\xbb\xbf";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

absl::StatusOr<MappedFile> MappedFile::Open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError(path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat properties = {};
  if (fstat(descriptor, &properties) != 0) return SystemError(path);
  if (!S_ISREG(properties.st_mode)) return FileError(path, "is not a regular file");
  const auto size = static_cast<size_t>(properties.st_size);
  if (size == 0) return FileError(path, "is empty");
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) return SystemError(path);
  // Where the kernel heeds this, reading the weights takes far fewer page-table walks.
  madvise(address, size, MADV_HUGEPAGE);

  MappedFile file;
  file.path_ = path;
  file.text_ = {static_cast<const char*>(address), size};
  file.owner_ = std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); });
  RETURN_IF_ERROR(CheckIsNotStandIn(file));
  return file;
}

MappedFile MappedFile::Borrow(std::span<const std::byte> bytes, std::filesystem::path name) {
  MappedFile file;
  file.path_ = std::move(name);
  file.text_ = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  return file;
}

}  // namespace isofuse
