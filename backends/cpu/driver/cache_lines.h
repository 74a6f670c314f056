#pragma once

#include <cstddef>

namespace isofuse::cpu {

inline constexpr int kCacheLine = 64;

// Into the second-level cache, which can wait for more lines at once than the first.
[[gnu::always_inline]] inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address, /*rw=*/0, /*locality=*/2);
}

// Takes the lines from the other cores that have read them. Stores would wait for each in turn.
inline void PrefetchToWrite(void* start, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kCacheLine) {
    char* line = static_cast<char*>(start) + offset;
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(*line));  // The builtin needs a flag that no target here has.
#else
    __builtin_prefetch(line, /*rw=*/1);
#endif
  }
}

}  // namespace isofuse::cpu
