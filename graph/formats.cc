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

// Weight i of 2 runs of 128 bit pairs.
int BitPair(const std::byte* runs, int i) {
  return Bits(runs[i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2);
}

// Weight i of a run of 256 single bits.
int SingleBit(const std::byte* run, int i) { return Bits(run[i % 32], i / 32, 1); }

// Weight i of 32 fifth bits and 32 nibbles.
int FiveBits(const std::byte* codes, int i) {
  return Nibble(codes + 4, 16, i) | Bits(codes[i / 8], i % 8, 1) << 4;
}

void DecodeLevels(const Levels& levels, float scale, const std::byte* nibbles, float* weights) {
  for (int i = 0; i < 32; ++i)
    weights[i] = scale * static_cast<float>(levels[Nibble(nibbles, 16, i)]);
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

// f16 scale, f16 offset, 32 nibbles.
void DecodeQ4_1(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  const float offset = ReadHalf(block + 2);
  for (int i = 0; i < 32; ++i) {
    weights[i] = scale * static_cast<float>(Nibble(block + 4, 16, i)) + offset;
  }
}

// f16 scale, 32 fifth bits, 32 nibbles.
void DecodeQ5_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(FiveBits(block + 2, i) - 16);
}

// f16 scale, f16 offset, 32 fifth bits, 32 nibbles.
void DecodeQ5_1(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  const float offset = ReadHalf(block + 2);
  for (int i = 0; i < 32; ++i) {
    weights[i] = scale * static_cast<float>(FiveBits(block + 4, i)) + offset;
  }
}

// 16 four-bit scales and minimums, 2 runs of 128 bit pairs, f16 scales of scales and of minimums.
void DecodeQ2_K(const std::byte* block, float* weights) {
  for (int group = 0; group < 16; ++group) {
    const float scale = ReadHalf(block + 80) * static_cast<float>(Bits(block[group], 0, 4));
    const float minimum = ReadHalf(block + 82) * static_cast<float>(Bits(block[group], 4, 4));
    for (int i = group * 16; i < group * 16 + 16; ++i) {
      weights[i] = scale * static_cast<float>(BitPair(block + 16, i)) - minimum;
    }
  }
}

// 256 third bits, 2 runs of 128 bit pairs, 16 scales as nibbles and bit pairs, f16 scale of scales.
void DecodeQ3_K(const std::byte* block, float* weights) {
  for (int group = 0; group < 16; ++group) {
    const int field = Nibble(block + 96, 8, group) | Bits(block[104 + group % 4], group / 4 * 2, 2)
                                                         << 4;
    const float scale = ReadHalf(block + 108) * static_cast<float>(field - 32);
    for (int i = group * 16; i < group * 16 + 16; ++i) {
      weights[i] =
          scale * static_cast<float>((BitPair(block + 32, i) | SingleBit(block, i) << 2) - 4);
    }
  }
}

// f16 scale of scales, f16 scale of minimums, 8 six-bit scales and minimums; weight i has code(i).
void DecodeWithSixBitScales(const std::byte* block, float* weights, auto code) {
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
      weights[i] = scale * static_cast<float>(code(i)) - minimum;
    }
  }
}

// Six-bit scales, 4 runs of 64 nibbles.
void DecodeQ4_K(const std::byte* block, float* weights) {
  DecodeWithSixBitScales(block, weights,
                         [block](int i) { return Nibble(block + 16 + i / 64 * 32, 32, i % 64); });
}

// Six-bit scales, 256 fifth bits, 4 runs of 64 nibbles.
void DecodeQ5_K(const std::byte* block, float* weights) {
  DecodeWithSixBitScales(block, weights, [block](int i) {
    return Nibble(block + 48 + i / 64 * 32, 32, i % 64) | SingleBit(block + 16, i) << 4;
  });
}

// 2 runs of 128 nibbles, 2 runs of 128 bit pairs, 16 signed scales, f16 scale of scales.
void DecodeQ6_K(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int low = Nibble(block + i / 128 * 64, 64, i % 128);
    const int high = BitPair(block + 128, i);
    weights[i] = scale * static_cast<float>(Read<int8_t>(block + 192 + i / 16)) *
                 static_cast<float>((low | high << 4) - 32);
  }
}

// f16 scale, 32 nibbles.
void DecodeIQ4_NL(const std::byte* block, float* weights) {
  DecodeLevels(kIq4Levels, ReadHalf(block), block + 2, weights);
}

// f16 scale of scales, 8 scales as bit pairs and nibbles, 8 runs of 32 nibbles.
void DecodeIQ4_XS(const std::byte* block, float* weights) {
  for (int group = 0; group < 8; ++group) {
    const int field = Bits(block[4 + group / 2], group % 2 * 4, 4) |
                      Bits(block[2 + group / 4], group % 4 * 2, 2) << 4;
    DecodeLevels(kIq4Levels, ReadHalf(block) * static_cast<float>(field - 32),
                 block + 8 + group * 16, weights + group * 32);
  }
}

// An exponent byte, 32 nibbles.
void DecodeMXFP4(const std::byte* block, float* weights) {
  DecodeLevels(kFp4Levels, std::bit_cast<float>(Fp4ScaleBits(Read<uint8_t>(block))), block + 1,
               weights);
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
    FormatInfo{Format::kQ4_1, "Q4_1", 32, 20, DecodeQ4_1},
    FormatInfo{Format::kQ5_1, "Q5_1", 32, 24, DecodeQ5_1},
    FormatInfo{Format::kQ2_K, "Q2_K", 256, 84, DecodeQ2_K},
    FormatInfo{Format::kQ3_K, "Q3_K", 256, 110, DecodeQ3_K},
    FormatInfo{Format::kQ5_K, "Q5_K", 256, 176, DecodeQ5_K},
    FormatInfo{Format::kIQ4_NL, "IQ4_NL", 32, 18, DecodeIQ4_NL},
    FormatInfo{Format::kIQ4_XS, "IQ4_XS", 256, 136, DecodeIQ4_XS},
    FormatInfo{Format::kMXFP4, "MXFP4", 32, 17, DecodeMXFP4},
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
