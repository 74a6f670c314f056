// The formats in which each weight has a code of its own. See blocks.h.
#pragma once

#include <bit>

#include "graph/formats/block_parts.h"

namespace isofuse::blocks {

// ---- Single numbers ----

struct F32 {
  constexpr bool finite() const { return (bits & 0x7f800000) != 0x7f800000; }
  constexpr float Value() const { return std::bit_cast<float>(bits); }
  uint32_t bits;
};

struct F16 {
  constexpr bool finite() const { return (bits & 0x7c00) != 0x7c00; }
  // Without branches, for the vectoriser.
  constexpr float Value() const {
    return std::bit_cast<float>((bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13) * 0x1p112f;
  }
  uint16_t bits;
};

struct BF16 {
  constexpr bool finite() const { return (bits & 0x7f80) != 0x7f80; }
  constexpr float Value() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

struct F8_E4M3 {
  constexpr bool finite() const { return (bits & 0x7f) != 0x7f; }
  constexpr float Value() const { return E4m3ToFloat(bits); }
  uint8_t bits;
};

// ---- A scale for each block ----

struct HalfScaled : Block {
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  Half scale;
};

struct HalfScaledAndOffset : HalfScaled {
  constexpr float Offset() const { return offset.number(); }
  Half offset;
};

template <typename Header>
struct FourBits : Header {
  constexpr int Code(int group, int i) const { return nibbles(group, i); }
  Plane<32, 4, 16> nibbles;
};

template <typename Header>
struct FiveBits : Header {
  constexpr int Code(int group, int i) const { return nibbles(group, i) | fifths(group, i) << 4; }
  Plane<32, 1> fifths;
  Plane<32, 4, 16> nibbles;
};

struct Q4_0 : FourBits<HalfScaled> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 4, .zero = 8};
};

struct Q4_1 : FourBits<HalfScaledAndOffset> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 4, .offsets = true};
};

struct Q5_0 : FiveBits<HalfScaled> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 5, .zero = 16};
};

struct Q5_1 : FiveBits<HalfScaledAndOffset> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 5, .offsets = true};
};

struct Q8_0 : HalfScaled {
  static constexpr Traits kTraits = {.weights = 32, .bits = 8, .zero = 128};
  constexpr int Code(int group, int i) const { return values(group, i) ^ 0x80; }
  Plane<32, 8, 16> values;
};

struct Q1_0 : HalfScaled {
  static constexpr Traits kTraits = {.weights = 128, .bits = 1, .levels = {-1, 1}};
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<128, 1> codes;
};

struct Q2_0 : HalfScaled {
  static constexpr Traits kTraits = {.weights = 64, .bits = 2, .zero = 1};
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<64, 2> codes;
};

struct TQ1_0 : Block {
  static constexpr Traits kTraits = {.weights = 256, .bits = 2, .zero = 1};
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  constexpr int Code(int group, int i) const {
    if (group < 10) return Digit(first[group % 2 * kGroup + i], group / 2);
    return group < 15 ? Digit(second[i], group - 10) : Digit(last[i % 4], i / 4);
  }
  // Of the fraction byte / 256, in base 3.
  static constexpr int Digit(uint8_t byte, int place) {
    const auto power_of_three = static_cast<uint8_t>(0x511b090301 >> 8 * place);
    return static_cast<uint8_t>(byte * power_of_three) * 3 >> 8;
  }
  uint8_t first[32];
  uint8_t second[16];
  uint8_t last[4];
  Half scale;
};

struct TQ2_0 : Block {
  static constexpr Traits kTraits = {.weights = 256, .bits = 2, .zero = 1};
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<256, 2, 32> codes;
  Half scale;
};

struct IQ4_NL : FourBits<HalfScaled> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 4, .levels = kIq4Levels};
};

struct PowerScaled : Block {
  constexpr float Scale(int /*group*/) const { return Mxfp4Scale(exponent); }
  uint8_t exponent;
};

struct MXFP4 : FourBits<PowerScaled> {
  static constexpr Traits kTraits = {.weights = 32, .bits = 4, .levels = kFp4Levels};
};

// ---- Scales for groups within a block ----

struct NVFP4 : Block {
  static constexpr Traits kTraits = {
      .weights = 64, .bits = 4, .levels = kFp4Levels, .scale_columns = 16};
  constexpr float Scale(int group) const { return Nvfp4Scale(scales[group]); }
  constexpr int Code(int group, int i) const { return nibbles(group, i); }
  uint8_t scales[4];
  Plane<64, 4, 8> nibbles;
};

struct Q2_K {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 2, .field_columns = 16, .field_limit = 16, .offsets = true};
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  constexpr float Offset() const { return -minimum.number(); }
  constexpr int Field(int group) const { return fields[2 * group]; }
  constexpr int OffsetField(int group) const { return fields[2 * group + 1]; }
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<32, 4> fields;
  Plane<256, 2, 32> codes;
  Half scale;
  Half minimum;
};

struct Q3_K : Block {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 3, .zero = 4, .field_columns = 16, .field_limit = 32};
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  constexpr int Field(int group) const {
    return (low_fields[group] | high_fields[group] << 4) - 32;
  }
  constexpr int Code(int group, int i) const { return low(group, i) | high(group, i) << 2; }
  Plane<256, 1, 32> high;
  Plane<256, 2, 32> low;
  Plane<16, 4, 8> low_fields;
  Plane<16, 2, 4> high_fields;
  Half scale;
};

struct SixBitFields : HalfScaled {
  constexpr float Offset() const { return -minimum.number(); }
  constexpr int Field(int group) const { return SixBits(group / 2, 0); }
  constexpr int OffsetField(int group) const { return SixBits(group / 2, 1); }
  constexpr int SixBits(int index, int which) const {
    const int own = fields[which * 4 + index % 4];
    return index < 4 ? own & 63 : (fields[4 + index] >> which * 4 & 15) | own >> 6 << 4;
  }
  Half minimum;
  uint8_t fields[12];
};

struct Q4_K : SixBitFields {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 4, .field_columns = 32, .field_limit = 64, .offsets = true};
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<256, 4, 32> codes;
};

struct Q5_K : SixBitFields {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 5, .field_columns = 32, .field_limit = 64, .offsets = true};
  constexpr int Code(int group, int i) const { return low(group, i) | high(group, i) << 4; }
  Plane<256, 1, 32> high;
  Plane<256, 4, 32> low;
};

struct Q6_K : Block {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 6, .zero = 32, .field_columns = 16, .field_limit = 128};
  constexpr float Scale(int /*group*/) const { return scale.number(); }
  constexpr int Field(int group) const { return fields[group]; }
  constexpr int Code(int group, int i) const { return low(group, i) | high(group, i) << 4; }
  Plane<256, 4, 64> low;
  Plane<256, 2, 32> high;
  int8_t fields[16];
  Half scale;
};

struct IQ4_XS : HalfScaled {
  static constexpr Traits kTraits = {
      .weights = 256, .bits = 4, .levels = kIq4Levels, .field_columns = 32, .field_limit = 32};
  constexpr int Field(int group) const {
    return (low_fields[group / 2] | high_fields[group / 2] << 4) - 32;
  }
  constexpr int Code(int group, int i) const { return codes(group, i); }
  Plane<8, 2> high_fields;
  Plane<8, 4> low_fields;
  Plane<256, 4, 16> codes;
};

}  // namespace isofuse::blocks
