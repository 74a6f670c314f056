#include "graph/formats.h"

#include <array>
#include <bit>
#include <cstring>

namespace isofuse {
namespace {

template <typename T>
T Read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

float ReadHalf(const std::byte* at) { return HalfToFloat(Read<uint16_t>(at)); }

int Bits(std::byte byte, int first, int count) {
  return std::to_integer<int>(byte) >> first & ((1 << count) - 1);
}

// Weight i of a run of 2 * `bytes`: the low nibbles hold the first half, the high ones the second.
int Nibble(const std::byte* run, int bytes, int i) {
  return Bits(run[i % bytes], i / bytes * 4, 4);
}

void DecodeF32(const std::byte* block, float* weights) { *weights = Read<float>(block); }

void DecodeF16(const std::byte* block, float* weights) { *weights = ReadHalf(block); }

void DecodeBF16(const std::byte* block, float* weights) {
  *weights = std::bit_cast<float>(uint32_t{Read<uint16_t>(block)} << 16);
}

// f16 scale, 32 signed bytes.
void DecodeQ8_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(Read<int8_t>(block + 2 + i));
}

// f16 scale, 32 nibbles.
void DecodeQ4_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 32; ++i)
    weights[i] = scale * static_cast<float>(Nibble(block + 2, 16, i) - 8);
}

// f16 scale, 32 fifth bits, 32 nibbles.
void DecodeQ5_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 32; ++i) {
    const int code = Nibble(block + 6, 16, i) | Bits(block[2 + i / 8], i % 8, 1) << 4;
    weights[i] = scale * static_cast<float>(code - 16);
  }
}

// f16 scale of scales, f16 scale of minimums, 8 six-bit scales and minimums, 4 runs of 64 nibbles.
void DecodeQ4_K(const std::byte* block, float* weights) {
  // `which` is 0 for a group's scale and 1 for its minimum.
  const auto field = [packed = block + 4](int group, int which) {
    const std::byte own = packed[which * 4 + group % 4];
    return static_cast<float>(
        group < 4 ? Bits(own, 0, 6) : Bits(packed[4 + group], which * 4, 4) | Bits(own, 6, 2) << 4);
  };
  for (int group = 0; group < 8; ++group) {
    const float scale = ReadHalf(block) * field(group, 0);
    const float minimum = ReadHalf(block + 2) * field(group, 1);
    for (int i = group * 32; i < group * 32 + 32; ++i) {
      weights[i] =
          scale * static_cast<float>(Nibble(block + 16 + i / 64 * 32, 32, i % 64)) - minimum;
    }
  }
}

// 2 runs of 128 nibbles, 2 runs of 128 bit pairs, 16 signed scales, f16 scale of scales.
void DecodeQ6_K(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int low = Nibble(block + i / 128 * 64, 64, i % 128);
    const int high = Bits(block[128 + i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2);
    weights[i] = scale * static_cast<float>(Read<int8_t>(block + 192 + i / 16)) *
                 static_cast<float>((low | high << 4) - 32);
  }
}

constexpr std::array kFormats = {
    FormatInfo{Format::kF32, "F32", 1, 4, DecodeF32},
    FormatInfo{Format::kF16, "F16", 1, 2, DecodeF16},
    FormatInfo{Format::kBF16, "BF16", 1, 2, DecodeBF16},
    FormatInfo{Format::kQ8_0, "Q8_0", 32, 34, DecodeQ8_0},
    FormatInfo{Format::kQ4_0, "Q4_0", 32, 18, DecodeQ4_0},
    FormatInfo{Format::kQ5_0, "Q5_0", 32, 22, DecodeQ5_0},
    FormatInfo{Format::kQ4_K, "Q4_K", 256, 144, DecodeQ4_K},
    FormatInfo{Format::kQ6_K, "Q6_K", 256, 210, DecodeQ6_K},
};

}  // namespace

std::span<const FormatInfo> AllFormats() { return kFormats; }

float HalfToFloat(uint16_t bits) {
  const uint32_t sign = (uint32_t{bits} & 0x8000) << 16;
  const uint32_t magnitude = uint32_t{bits} & 0x7fff;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                        : std::bit_cast<float>((magnitude << 13) + (112u << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

}  // namespace isofuse
