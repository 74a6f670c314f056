// How weights are stored in model files. The block layouts are GGUF's.
#pragma once

#include <array>
#include <bit>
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
  kMXFP4,
  kIQ1_S,
  kIQ1_M,
  kIQ2_XXS,
  kIQ2_XS,
  kIQ2_S,
  kIQ3_XXS,
  kIQ3_S,
  kTQ1_0,
  kTQ2_0,
  kQ1_0,
  kQ2_0,
  kNVFP4,
  kF8_E4M3
};

inline constexpr size_t kFormatCount = static_cast<size_t>(Format::kF8_E4M3) + 1;

// What a code stands for in IQ4_NL and IQ4_XS, and twice what it stands for in MXFP4 and NVFP4.
using Levels = std::array<int8_t, 16>;
inline constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr Levels kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

constexpr float HalfToFloat(uint16_t bits) {
  const uint32_t sign = (uint32_t{bits} & 0x8000) << 16;
  const uint32_t magnitude = uint32_t{bits} & 0x7fff;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                        : std::bit_cast<float>((magnitude << 13) + (112u << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

// E4M3 has no infinity. Its other numbers are f16 with fewer bits and another bias.
constexpr float E4m3ToFloat(uint8_t bits) {
  if ((bits & 0x7f) == 0x7f) return HalfToFloat(0x7e00);
  return HalfToFloat((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

// The f32 bits of 2^(exponent - 128).
constexpr uint32_t Fp4ScaleBits(uint32_t exponent) {
  return exponent < 2 ? 1u << (21 + exponent) : (exponent - 1) << 23;
}

// The scales of MXFP4 and NVFP4, halved to go with kFp4Levels. Each has a NaN, which llama.cpp
// reads as a number and we do not.
constexpr float Mxfp4Scale(uint32_t exponent) {
  return exponent == 255 ? HalfToFloat(0x7e00) : std::bit_cast<float>(Fp4ScaleBits(exponent));
}
constexpr float Nvfp4Scale(uint8_t bits) { return E4m3ToFloat(bits & 0x7f) / 2; }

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

}  // namespace isofuse
