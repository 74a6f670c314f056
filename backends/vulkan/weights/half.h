#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace isofuse::vulkan {

// Rounds to nearest, without branches. What is out of range becomes NaN.
inline uint16_t ToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float magnitude = std::abs(value);
  // The last bit of 0.5f is worth the smallest subnormal f16.
  const uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + 0.5f) & 0x7ff;
  const auto rebiased = static_cast<int32_t>(bits & 0x7fffffff) - (112 << 23);
  const int32_t normal = std::min((rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13, 0x7e00);
  const uint32_t small = rebiased < 1 << 23 ? ~0u : 0u;
  return (bits >> 16 & 0x8000) | (subnormal & small) | (normal & ~small);
}

}  // namespace isofuse::vulkan
