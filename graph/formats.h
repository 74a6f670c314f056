// How weights are stored in model files. The block layouts are GGUF's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace isofuse {

enum class Format : uint8_t { kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ5_0, kQ4_K, kQ6_K };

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

float HalfToFloat(uint16_t bits);

}  // namespace isofuse
