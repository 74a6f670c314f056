#pragma once

namespace isofuse::cpu {

inline constexpr int kCacheLine = 64;

// Into the second-level cache, which can wait for more lines at once than the first.
[[gnu::always_inline]] inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address, /*rw=*/0, /*locality=*/2);
}

}  // namespace isofuse::cpu
