#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "graph/weight.h"

namespace isofuse::cpu {

// Other weights go through their scalar decoder, and are then multiplied as F32.
inline bool HasVectorDecoder(const Weight& weight) {
  return weight.format <= Format::kMXFP4 && !weight.scales.values;
}

// Consecutive rows of a weight, as they lie in its file.
struct WeightRows {
  static WeightRows Of(const Weight& weight, int first, int count) {
    const size_t bytes = weight.row_bytes();
    return {reinterpret_cast<const uint8_t*>(weight.data.data()) + first * bytes, bytes, count,
            weight.columns};
  }

  // Tiles are always whole: past the end they repeat the last row, and drop those sums.
  const uint8_t* operator[](int row) const { return data + std::min(row, count - 1) * bytes; }

  const uint8_t* data;
  size_t bytes;
  int count;
  int depth;
};

// Values as __builtin_prefetch takes them.
enum CacheLevel { kSecondLevel = 2, kFirstLevel = 3 };

inline constexpr int kCacheLine = 64;

template <int kBytes, CacheLevel kLevel>
[[gnu::always_inline]] inline void Prefetch(const void* first) {
#pragma GCC unroll 32
  for (int offset = 0; offset < kBytes; offset += kCacheLine) {
    __builtin_prefetch(static_cast<const uint8_t*>(first) + offset, 0, kLevel);
  }
}

}  // namespace isofuse::cpu
