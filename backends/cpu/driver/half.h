// Scalar conversions between f32 and f16, quick enough for kernels.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "graph/formats.h"

namespace isofuse::cpu {

using HalfTable = std::array<float, 1 << 16>;

// The value of every f16. A look-up keeps block scales off the vector units, which are the limit.
inline const HalfTable& Halves() {
  struct Filled : HalfTable {
    Filled() {
      for (size_t bits = 0; bits < size(); ++bits) at(bits) = HalfToFloat(bits);
    }
  };
  static const Filled table;
  return table;
}

// The nearest finite f16, ties to even.
inline uint16_t ToFiniteHalf(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::min(65504.0f, std::abs(value));
  // The last bit of 0.5f is worth the smallest subnormal f16, so this addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + 0.5f) & 0x7ff;
  const uint32_t rebiased = std::bit_cast<uint32_t>(magnitude) - (112u << 23);
  const uint32_t normal = (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13;
  return sign | (magnitude < 0x1p-14f ? subnormal : normal);
}

}  // namespace isofuse::cpu
