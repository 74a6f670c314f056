// How each quantised format of graph/formats.h spells a strip of 32 columns.
#pragma once

#include <bit>
#include <cstring>

#include "backends/vulkan/weights/packing.h"

namespace isofuse::vulkan::strips {

inline constexpr int kColumns = 32;

struct Strip {
  std::array<uint8_t, kColumns> codes;
  float scale = 0;
  float offset = 0;
  std::array<int, 4> bytes = {};  // With Layout::byte_scales: for each group, scale and offset.
};

inline float Half(const uint8_t* at) { return HalfToFloat(at[0] | at[1] << 8); }

// The low nibbles of 16 bytes, then their high nibbles.
inline auto Nibbles(const uint8_t* at) {
  std::array<uint8_t, kColumns> codes;
  for (int i = 0; i < 16; ++i) codes[i] = at[i] & 15, codes[16 + i] = at[i] >> 4;
  return codes;
}

// Adds a field of each of 32 bytes to the codes, at bit `to`.
inline void AddBits(Strip& strip, const uint8_t* at, int from, int count, int to) {
  for (int i = 0; i < kColumns; ++i) strip.codes[i] |= (at[i] >> from & ((1 << count) - 1)) << to;
}

inline Strip FiveBits(const uint8_t* at, float scale, float offset) {
  Strip strip = {Nibbles(at + 4), scale, offset};
  for (int i = 0; i < kColumns; ++i) strip.codes[i] |= (at[i / 8] >> i % 8 & 1) << 4;
  return strip;
}

inline Strip SixBitScales(const uint8_t* block, int index, const uint8_t* nibbles) {
  Strip strip = {{}, Half(block), -Half(block + 2)};
  for (const int which : {0, 1}) {
    const int own = block[4 + which * 4 + index % 4];
    strip.bytes[which] =
        index < 4 ? own & 63 : (block[8 + index] >> which * 4 & 15) | own >> 6 << 4;
  }
  AddBits(strip, nibbles + index / 2 * 32, index % 2 * 4, 4, 0);
  return strip;
}

constexpr std::array<uint32_t, 4> Biased(const Levels& levels) {
  std::array<uint32_t, 4> words = {};
  for (int i = 0; i < 16; ++i) words[i / 4] |= static_cast<uint32_t>(levels[i] + 128) << i % 4 * 8;
  return words;
}

// Read(block, index) gives strip `index` of a block.

struct Q8_0 {
  static constexpr Layout kLayout = {.low_bits = 8, .zero = 128};
  static Strip Read(const uint8_t* block, int /*index*/) {
    Strip strip = {.scale = Half(block)};
    for (int i = 0; i < kColumns; ++i) strip.codes[i] = block[2 + i] ^ 0x80;
    return strip;
  }
};

struct Q4_0 {
  static constexpr Layout kLayout = {.low_bits = 4, .zero = 8};
  static Strip Read(const uint8_t* block, int /*index*/) {
    return {Nibbles(block + 2), Half(block)};
  }
};

struct Q4_1 {
  static constexpr Layout kLayout = {.low_bits = 4, .offsets = 1};
  static Strip Read(const uint8_t* block, int /*index*/) {
    return {Nibbles(block + 4), Half(block), Half(block + 2)};
  }
};

struct Q5_0 {
  static constexpr Layout kLayout = {.low_bits = 4, .high_bits = 1, .zero = 16};
  static Strip Read(const uint8_t* block, int /*index*/) {
    return FiveBits(block + 2, Half(block), 0);
  }
};

struct Q5_1 {
  static constexpr Layout kLayout = {.low_bits = 4, .high_bits = 1, .offsets = 1};
  static Strip Read(const uint8_t* block, int /*index*/) {
    return FiveBits(block + 4, Half(block), Half(block + 2));
  }
};

struct Q2_K {
  static constexpr Layout kLayout = {
      .low_bits = 2, .zero = 2, .groups = 2, .offsets = 1, .byte_scales = 1};
  static Strip Read(const uint8_t* block, int index) {
    const uint8_t* fields = block + 2 * index;
    Strip strip = {{},
                   Half(block + 80),
                   -Half(block + 82),
                   {fields[0] & 15, fields[0] >> 4, fields[1] & 15, fields[1] >> 4}};
    AddBits(strip, block + 16 + index / 4 * 32, index % 4 * 2, 2, 0);
    return strip;
  }
};

struct Q3_K {
  static constexpr Layout kLayout = {
      .low_bits = 2, .high_bits = 1, .zero = 4, .groups = 2, .byte_scales = 1};
  static Strip Read(const uint8_t* block, int index) {
    Strip strip = {{}, Half(block + 108)};
    for (const int group : {2 * index, 2 * index + 1}) {
      const int low = block[96 + group % 8] >> group / 8 * 4 & 15;
      strip.bytes[group % 2] = (low | (block[104 + group % 4] >> group / 4 * 2 & 3) << 4) - 32;
    }
    AddBits(strip, block + 32 + index / 4 * 32, index % 4 * 2, 2, 0);
    AddBits(strip, block, index, 1, 2);
    return strip;
  }
};

struct Q4_K {
  static constexpr Layout kLayout = {.low_bits = 4, .zero = 8, .offsets = 1, .byte_scales = 1};
  static Strip Read(const uint8_t* block, int index) {
    return SixBitScales(block, index, block + 16);
  }
};

struct Q5_K {
  static constexpr Layout kLayout = {
      .low_bits = 4, .high_bits = 1, .zero = 16, .offsets = 1, .byte_scales = 1};
  static Strip Read(const uint8_t* block, int index) {
    Strip strip = SixBitScales(block, index, block + 48);
    AddBits(strip, block + 16, index, 1, 4);
    return strip;
  }
};

struct Q6_K {
  static constexpr Layout kLayout = {
      .low_bits = 4, .high_bits = 2, .zero = 32, .groups = 2, .byte_scales = 1};
  static Strip Read(const uint8_t* block, int index) {
    const auto* scales = reinterpret_cast<const int8_t*>(block + 192 + 2 * index);
    Strip strip = {{}, Half(block + 208), 0, {scales[0], scales[1]}};
    AddBits(strip, block + index / 4 * 64 + index % 2 * 32, index % 4 / 2 * 4, 4, 0);
    AddBits(strip, block + 128 + index / 4 * 32, index % 4 * 2, 2, 4);
    return strip;
  }
};

struct IQ4_NL : Q4_0 {
  static constexpr Layout kLayout = {.low_bits = 4, .zero = 128, .levels = Biased(kIq4Levels)};
};

struct IQ4_XS {
  static constexpr Layout kLayout = {
      .low_bits = 4, .zero = 128, .byte_scales = 1, .levels = Biased(kIq4Levels)};
  static Strip Read(const uint8_t* block, int index) {
    const int low = block[4 + index / 2] >> index % 2 * 4 & 15;
    const int high = block[2 + index / 4] >> index % 4 * 2 & 3;
    return {Nibbles(block + 8 + 16 * index), Half(block), 0, {(low | high << 4) - 32}};
  }
};

struct MXFP4 {
  static constexpr Layout kLayout = {.low_bits = 4, .zero = 128, .levels = Biased(kFp4Levels)};
  static Strip Read(const uint8_t* block, int /*index*/) {
    return {Nibbles(block + 1), std::bit_cast<float>(Fp4ScaleBits(block[0]))};
  }
};

}  // namespace isofuse::vulkan::strips
