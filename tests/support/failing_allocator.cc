#include "tests/support/failing_allocator.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <new>

namespace isofuse::testing {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
std::atomic<int64_t> successes_left = kNever;
std::atomic<int64_t> live = 0;

void* Allocate(size_t bytes, std::align_val_t alignment) {
  void* block = nullptr;
  if (successes_left-- == 0 ||
      posix_memalign(&block, std::max(static_cast<size_t>(alignment), sizeof(void*)), bytes) != 0) {
    throw std::bad_alloc();
  }
  ++live;
  return block;
}

void Free(void* block) {
  if (block != nullptr) --live;
  std::free(block);
}

}  // namespace

FailingAllocation::FailingAllocation(int64_t successes) { successes_left = successes; }
FailingAllocation::~FailingAllocation() { successes_left = kNever; }
bool FailingAllocation::Happened() { return successes_left < 0; }
int64_t LiveAllocations() { return live; }

}  // namespace isofuse::testing

// The standard library's array and nothrow forms call these.
void* operator new(size_t bytes) {
  return isofuse::testing::Allocate(bytes, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__});
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return isofuse::testing::Allocate(bytes, alignment);
}
void operator delete(void* block) noexcept { isofuse::testing::Free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { isofuse::testing::Free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  isofuse::testing::Free(block);
}
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  isofuse::testing::Free(block);
}
