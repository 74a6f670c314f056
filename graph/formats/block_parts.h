// What the descriptions of formats (blocks.h) are made of. All of it runs on a GPU too.
#pragma once

#include <cstdint>

#include "graph/formats.h"

namespace isofuse::blocks {

// A block's columns are counted in groups of this many, the fewest that share a scale.
inline constexpr int kGroup = 16;

// A weight of a block format is
//   level * Scale(group) * Field(group) + Offset() * OffsetField(group),
// where the level is Code(group, i) - zero, or what that code picks from `levels`. With a `run`,
// the levels are instead those of entry Index(run) of Book(), negated by the bits of Signs(octet).
struct Traits {
  constexpr int groups() const { return weights / kGroup; }

  int weights;
  int bits;  // Of a code or an index.
  int zero = 0;
  Levels levels = {};
  int scale_columns = weights;  // That share a Scale.
  int field_columns = 0;        // That share a Field, if there are any.
  int field_limit = 1;          // A power of two that no Field's magnitude exceeds.
  bool offsets = false;
  int run = 0;
  bool signs = false;
};

// What a block has unless it says otherwise.
struct Block {
  static constexpr int Field(int /*group*/) { return 1; }
  static constexpr float Offset() { return 0; }
};

// A format of single numbers says only whether one is finite(), and if so its Value().
template <typename Description>
concept Dense = requires(Description number) {
  number.Value();
};

// An unaligned little-endian number.
template <int kBytes>
struct Unsigned {
  constexpr uint32_t value() const {
    uint32_t value = 0;
    for (int i = 0; i < kBytes; ++i) value |= uint32_t{bytes[i]} << 8 * i;
    return value;
  }
  constexpr int Bits(int first, int count) const { return value() >> first & ((1 << count) - 1); }

  uint8_t bytes[kBytes];
};

struct Half : Unsigned<2> {
  constexpr float number() const { return HalfToFloat(value()); }
};

// kCount numbers of kBits. They fill the lowest bits of kRun bytes, then the next bits of the same
// bytes, and when those are full the next kRun bytes.
template <int kCount, int kBits, int kRun = 1>
struct Plane {
  constexpr int operator[](unsigned i) const { return At(i, 0); }

  // Number kGroup * group + i, in a form that lets a loop over i be vectorised.
  constexpr int operator()(unsigned group, unsigned i) const {
    return kRun % kGroup == 0 ? At(kGroup * group, i) : At(kGroup * group + i, 0);
  }

  constexpr int At(unsigned first, size_t more) const {
    constexpr unsigned kLayers = 8 / kBits;
    const uint8_t* run = bytes + first / (kRun * kLayers) * kRun + first % kRun;
    return run[more] >> first / kRun % kLayers * kBits & ((1 << kBits) - 1);
  }

  uint8_t bytes[kCount * kBits / 8];
};

}  // namespace isofuse::blocks
