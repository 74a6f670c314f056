#include "backends/cpu/memory.h"

#include <sys/mman.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace isofuse::cpu {

absl::StatusOr<LazyMemory> LazyMemory::Reserve(size_t bytes, const std::string& purpose) {
  LazyMemory memory;
  if (bytes == 0) return memory;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ErrnoToStatus(errno,
                               absl::StrCat("cannot reserve ", bytes >> 20, " MiB for ", purpose));
  }
  memory.bytes_ = {static_cast<std::byte*>(start), Unmap{bytes}};
  return memory;
}

void LazyMemory::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

}  // namespace isofuse::cpu
