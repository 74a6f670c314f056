// How weights are stored in model files. The block layouts are GGUF's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace isofuse {

enum class Format : uint8_t {
  kF32,
  kF16,
  kBF16,
  kQ8_0,
  kQ4_0,
  kQ5_0,
  kQ4_K,
  kQ6_K,
  kQ4_1,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kQ5_K,
  kIQ4_NL,
  kIQ4_XS,
  kMXFP4
};

// What a four-bit code stands for in IQ4_NL and IQ4_XS, and twice what it stands for in MXFP4.
using Levels = std::array<int8_t, 16>;
inline constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr Levels kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// The f32 bits of MXFP4's scale, 2^(exponent - 127), halved to go with kFp4Levels.
constexpr uint32_t Fp4ScaleBits(uint32_t exponent) {
  return exponent < 2 ? 1u << (21 + exponent) : (exponent - 1) << 23;
}

struct FormatInfo {
  Format format;
  std::string_view name;
  int block_weights;
  int block_bytes;
  // The definition of the format. `block` need not be aligned.
  void (*decode)(const std::byte* block, float* weights);
};

std::span<const FormatInfo> AllFormats();

inline const FormatInfo& Info(Format format) { return AllFormats()[static_cast<size_t>(format)]; }

// `count` is a whole number of blocks.
inline size_t BytesOf(Format format, int count) {
  return static_cast<size_t>(count / Info(format).block_weights) * Info(format).block_bytes;
}

float HalfToFloat(uint16_t bits);

}  // namespace isofuse
