#include "backends/cpu/driver/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace isofuse::cpu {

absl::StatusOr<LazyMemory> LazyMemory::Reserve(size_t bytes, const std::string& purpose,
                                               const BackendHooks& hooks) {
  LazyMemory memory;
  if (bytes == 0) return memory;
  RETURN_IF_ERROR(hooks.before_allocation(bytes));
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ErrnoToStatus(errno,
                               absl::StrCat("cannot reserve ", bytes >> 20, " MiB for ", purpose));
  }
  // Where the kernel heeds this, there are far fewer page faults and page-table walks.
  madvise(start, bytes, MADV_HUGEPAGE);
  memory.bytes_ = {static_cast<std::byte*>(start), Unmap{bytes}};
  return memory;
}

void LazyMemory::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

void PageIn(std::span<const std::byte> bytes) {
  const size_t misalignment = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  // Only advice: where it is refused, pages come as they are read.
  madvise(const_cast<std::byte*>(bytes.data()) - misalignment, bytes.size() + misalignment,
          MADV_POPULATE_READ);
}

}  // namespace isofuse::cpu
