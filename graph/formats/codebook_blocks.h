// The formats in which an index stands for a run of weights. See blocks.h.
#pragma once

#include "graph/formats/block_parts.h"
#include "graph/formats/codebooks.h"

namespace isofuse::blocks {

// In all of them a Field is an odd number below 32.
constexpr Traits Indexed(int run, int bits, int field_columns, bool signs) {
  return {.weights = 256,
          .bits = bits,
          .field_columns = field_columns,
          .field_limit = 32,
          .run = run,
          .signs = signs};
}

constexpr int Odd(int field) { return 2 * field + 1; }

// Seven signs, and an eighth that makes their number even.
constexpr int WithParity(int seven) {
  return seven | (0x6996 >> ((seven ^ seven >> 4) & 15) & 1) << 7;
}

// The signs and the field of 32 columns.
struct SignsAndField : Unsigned<4> {
  constexpr int Signs(int octet) const { return WithParity(Bits(octet % 4 * 7, 7)); }
  constexpr int Field() const { return Odd(Bits(28, 4)); }
};

template <int kDivisor>
struct Divided : Block {
  constexpr float Scale(int /*group*/) const { return scale.number() / kDivisor; }
  Half scale;
};

struct IQ1_S : Divided<8> {
  static constexpr Traits kTraits = Indexed(8, 12, 32, false);
  static auto Book() { return kIq1Codebook; }
  constexpr int Field(int group) const { return Odd(rest[group / 2].Bits(12, 3)); }
  constexpr int Index(int run) const {
    return low[run] | rest[run / 4].Bits(run % 4 * 3, 3) << 8 | rest[run / 4].Bits(15, 1) << 11;
  }
  uint8_t low[32];
  Unsigned<2> rest[8];
};

struct IQ1_M : Block {
  static constexpr Traits kTraits = Indexed(8, 12, 16, false);
  static auto Book() { return kIq1Codebook; }
  constexpr float Scale(int /*group*/) const {
    int half = 0;
    for (int i = 0; i < 4; ++i) half |= rest[i].Bits(12, 4) << 4 * i;
    return HalfToFloat(half) / 8;
  }
  constexpr int Field(int group) const { return Odd(rest[group / 4].Bits(group % 4 * 3, 3)); }
  constexpr int Index(int run) const { return low[run] | high[run] << 8; }
  uint8_t low[32];
  Plane<32, 4> high;
  Unsigned<2> rest[4];
};

struct IQ2_XXS : Divided<8> {
  static constexpr Traits kTraits = Indexed(8, 8, 32, true);
  static auto Book() { return kIq2XxsCodebook; }
  constexpr int Field(int group) const { return parts[group / 2].rest.Field(); }
  constexpr int Index(int run) const { return parts[run / 4].indices[run % 4]; }
  constexpr int Signs(int octet) const { return parts[octet / 4].rest.Signs(octet); }
  struct {
    uint8_t indices[4];
    SignsAndField rest;
  } parts[8];
};

struct IQ2_XS : Divided<8> {
  static constexpr Traits kTraits = Indexed(8, 9, 16, true);
  static auto Book() { return kIq2XsCodebook; }
  constexpr int Field(int group) const { return Odd(fields[group]); }
  constexpr int Index(int run) const { return runs[run].Bits(0, 9); }
  constexpr int Signs(int octet) const { return WithParity(runs[octet].Bits(9, 7)); }
  Unsigned<2> runs[32];
  Plane<16, 4> fields;
};

struct IQ2_S : Divided<8> {
  static constexpr Traits kTraits = Indexed(8, 10, 16, true);
  static auto Book() { return kIq2SCodebook; }
  constexpr int Field(int group) const { return Odd(fields[group]); }
  constexpr int Index(int run) const { return low[run] | high[run] << 8; }
  constexpr int Signs(int octet) const { return signs[octet]; }
  uint8_t low[32];
  uint8_t signs[32];
  Plane<32, 2> high;
  Plane<16, 4> fields;
};

struct IQ3_XXS : Divided<4> {
  static constexpr Traits kTraits = Indexed(4, 8, 32, true);
  static auto Book() { return kIq3XxsCodebook; }
  constexpr int Field(int group) const { return rest[group / 2].Field(); }
  constexpr int Index(int run) const { return indices[run]; }
  constexpr int Signs(int octet) const { return rest[octet / 4].Signs(octet); }
  uint8_t indices[64];
  SignsAndField rest[8];
};

struct IQ3_S : Divided<1> {
  static constexpr Traits kTraits = Indexed(4, 9, 32, true);
  static auto Book() { return kIq3SCodebook; }
  constexpr int Field(int group) const { return Odd(fields[group / 2]); }
  constexpr int Index(int run) const { return low[run] | high[run] << 8; }
  constexpr int Signs(int octet) const { return signs[octet]; }
  uint8_t low[64];
  Plane<64, 1> high;
  uint8_t signs[32];
  Plane<8, 4> fields;
};

}  // namespace isofuse::blocks
