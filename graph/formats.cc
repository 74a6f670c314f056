// The scalar decoders. They share no parsing with graph/formats/blocks.h, whose oracle they are.
#include "graph/formats.h"

#include <array>
#include <bit>
#include <cstring>

#include "graph/formats/codebooks.h"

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
  DecodeLevels(kFp4Levels, Mxfp4Scale(Read<uint8_t>(block)), block + 1, weights);
}

// 4 E4M3 scales, 4 runs of 16 nibbles.
void DecodeNVFP4(const std::byte* block, float* weights) {
  for (int group = 0; group < 4; ++group) {
    const float scale = Nvfp4Scale(Read<uint8_t>(block + group));
    for (int i = 0; i < 16; ++i) {
      *weights++ = scale * static_cast<float>(kFp4Levels[Nibble(block + 4 + 8 * group, 8, i)]);
    }
  }
}

void DecodeF8_E4M3(const std::byte* block, float* weights) {
  *weights = E4m3ToFloat(Read<uint8_t>(block));
}

// f16 scale, 128 bits.
void DecodeQ1_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 128; ++i)
    weights[i] = scale * static_cast<float>(2 * Bits(block[2 + i / 8], i % 8, 1) - 1);
}

// f16 scale, 64 bit pairs.
void DecodeQ2_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int i = 0; i < 64; ++i)
    weights[i] = scale * static_cast<float>(Bits(block[2 + i / 4], i % 4 * 2, 2) - 1);
}

// Runs of 32, 16 and 4 bytes, f16 scale. A byte is a fraction, whose digits in base 3 are codes.
void DecodeTQ1_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block + 52);
  for (const auto& [bytes, digits] : {std::array{32, 5}, {16, 5}, {4, 4}}) {
    for (int i = 0; i < bytes; ++i) {
      int fraction = Read<uint8_t>(block++);
      for (int digit = 0; digit < digits; ++digit, fraction = fraction * 3 & 255) {
        weights[digit * bytes + i] = scale * static_cast<float>((fraction * 3 >> 8) - 1);
      }
    }
    weights += bytes * digits;
  }
}

// 2 runs of 128 bit pairs, f16 scale.
void DecodeTQ2_0(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block + 64);
  for (int i = 0; i < 256; ++i) weights[i] = scale * static_cast<float>(BitPair(block, i) - 1);
}

// An entry of a codebook, times scale * (2 field + 1). A bit of `signs` negates its weight.
template <size_t kRun>
void DecodeEntry(Codebook<kRun> book, int index, uint32_t signs, float scale, uint32_t field,
                 float* weights) {
  const float step = scale * static_cast<float>(2 * field + 1);
  for (int i = 0; i < kRun; ++i) {
    const int sign = 1 - 2 * static_cast<int>(signs >> i & 1);
    weights[i] = step * static_cast<float>(sign * book[index][i]);
  }
}

// Seven signs, and an eighth that makes their number even.
uint32_t EvenSigns(uint32_t seven) { return (seven & 127) | std::popcount(seven & 127) % 2 << 7; }

// f16 scale, 32 indices' low bytes, 8 times (4 x 3 high bits, three-bit scale, sign of the shift).
void DecodeIQ1_S(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block) / 8;
  for (int run = 0; run < 32; ++run) {
    const int rest = Read<uint16_t>(block + 34 + run / 4 * 2);
    const int index = Read<uint8_t>(block + 2 + run) | (rest >> run % 4 * 3 & 7) << 8;
    DecodeEntry(kIq1Codebook, index | rest >> 15 << 11, 0, scale, rest >> 12 & 7,
                weights + 8 * run);
  }
}

// 32 indices' low bytes, their nibbles, 4 times (4 three-bit scales, a nibble of the f16 scale).
void DecodeIQ1_M(const std::byte* block, float* weights) {
  uint16_t half = 0;
  for (int i = 0; i < 4; ++i) half |= Bits(block[49 + 2 * i], 4, 4) << 4 * i;
  const float scale = HalfToFloat(half) / 8;
  for (int run = 0; run < 32; ++run) {
    const int index = Read<uint8_t>(block + run) | Bits(block[32 + run / 2], run % 2 * 4, 4) << 8;
    const int field = Read<uint16_t>(block + 48 + run / 8 * 2) >> run / 2 % 4 * 3 & 7;
    DecodeEntry(kIq1Codebook, index, 0, scale, field, weights + 8 * run);
  }
}

// f16 scale, 8 times (4 indices, 4 x 7 signs, four-bit scale).
void DecodeIQ2_XXS(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block) / 8;
  for (int run = 0; run < 32; ++run) {
    const std::byte* group = block + 2 + run / 4 * 8;
    const auto rest = Read<uint32_t>(group + 4);
    DecodeEntry(kIq2XxsCodebook, Read<uint8_t>(group + run % 4), EvenSigns(rest >> run % 4 * 7),
                scale, rest >> 28, weights + 8 * run);
  }
}

// f16 scale, 32 times (nine-bit index, 7 signs), 16 four-bit scales.
void DecodeIQ2_XS(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block) / 8;
  for (int run = 0; run < 32; ++run) {
    const int both = Read<uint16_t>(block + 2 + 2 * run);
    DecodeEntry(kIq2XsCodebook, both & 511, EvenSigns(both >> 9), scale,
                Bits(block[66 + run / 4], run / 2 % 2 * 4, 4), weights + 8 * run);
  }
}

// f16 scale, 32 indices' low bytes, 256 signs, the indices' bit pairs, 16 four-bit scales.
void DecodeIQ2_S(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block) / 8;
  for (int run = 0; run < 32; ++run) {
    const int high = Bits(block[66 + run / 4], run % 4 * 2, 2);
    DecodeEntry(kIq2SCodebook, Read<uint8_t>(block + 2 + run) | high << 8,
                Read<uint8_t>(block + 34 + run), scale,
                Bits(block[74 + run / 4], run / 2 % 2 * 4, 4), weights + 8 * run);
  }
}

// f16 scale, 64 indices, 8 times (4 x 7 signs, four-bit scale).
void DecodeIQ3_XXS(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block) / 4;
  for (int run = 0; run < 64; ++run) {
    const auto rest = Read<uint32_t>(block + 66 + run / 8 * 4);
    DecodeEntry(kIq3XxsCodebook, Read<uint8_t>(block + 2 + run),
                EvenSigns(rest >> run / 2 % 4 * 7) >> run % 2 * 4, scale, rest >> 28,
                weights + 4 * run);
  }
}

// f16 scale, 64 indices' low bytes, their ninth bits, 256 signs, 8 four-bit scales.
void DecodeIQ3_S(const std::byte* block, float* weights) {
  const float scale = ReadHalf(block);
  for (int run = 0; run < 64; ++run) {
    const int index = Read<uint8_t>(block + 2 + run) | Bits(block[66 + run / 8], run % 8, 1) << 8;
    DecodeEntry(kIq3SCodebook, index, Bits(block[74 + run / 2], run % 2 * 4, 4), scale,
                Bits(block[106 + run / 16], run / 8 % 2 * 4, 4), weights + 4 * run);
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
    FormatInfo{Format::kQ4_1, "Q4_1", 32, 20, DecodeQ4_1},
    FormatInfo{Format::kQ5_1, "Q5_1", 32, 24, DecodeQ5_1},
    FormatInfo{Format::kQ2_K, "Q2_K", 256, 84, DecodeQ2_K},
    FormatInfo{Format::kQ3_K, "Q3_K", 256, 110, DecodeQ3_K},
    FormatInfo{Format::kQ5_K, "Q5_K", 256, 176, DecodeQ5_K},
    FormatInfo{Format::kIQ4_NL, "IQ4_NL", 32, 18, DecodeIQ4_NL},
    FormatInfo{Format::kIQ4_XS, "IQ4_XS", 256, 136, DecodeIQ4_XS},
    FormatInfo{Format::kMXFP4, "MXFP4", 32, 17, DecodeMXFP4},
    FormatInfo{Format::kIQ1_S, "IQ1_S", 256, 50, DecodeIQ1_S},
    FormatInfo{Format::kIQ1_M, "IQ1_M", 256, 56, DecodeIQ1_M},
    FormatInfo{Format::kIQ2_XXS, "IQ2_XXS", 256, 66, DecodeIQ2_XXS},
    FormatInfo{Format::kIQ2_XS, "IQ2_XS", 256, 74, DecodeIQ2_XS},
    FormatInfo{Format::kIQ2_S, "IQ2_S", 256, 82, DecodeIQ2_S},
    FormatInfo{Format::kIQ3_XXS, "IQ3_XXS", 256, 98, DecodeIQ3_XXS},
    FormatInfo{Format::kIQ3_S, "IQ3_S", 256, 110, DecodeIQ3_S},
    FormatInfo{Format::kTQ1_0, "TQ1_0", 256, 54, DecodeTQ1_0},
    FormatInfo{Format::kTQ2_0, "TQ2_0", 256, 66, DecodeTQ2_0},
    FormatInfo{Format::kQ1_0, "Q1_0", 128, 18, DecodeQ1_0},
    FormatInfo{Format::kQ2_0, "Q2_0", 64, 18, DecodeQ2_0},
    FormatInfo{Format::kNVFP4, "NVFP4", 64, 36, DecodeNVFP4},
    FormatInfo{Format::kF8_E4M3, "F8_E4M3", 1, 1, DecodeF8_E4M3},
};
static_assert(kFormats.size() == kFormatCount);

}  // namespace

std::span<const FormatInfo> AllFormats() { return kFormats; }

}  // namespace isofuse
