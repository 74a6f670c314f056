// The layouts of a slab's codes (see packed_formats.cuh).
#pragma once

#include "backends/cuda/driver/ptx.cuh"
#include "graph/formats.h"

namespace isofuse::cuda {

// Masks, shifts and permutes share one pipe and multiply-adds another, so a format takes whichever
// it has to spare.
enum class Pipe : uint8_t { kLogic, kMultiply };

__device__ inline uint2 SpreadQuad(uint32_t quad, Pipe spare) {
  const uint32_t odd = __byte_perm(quad, 0, 0x4341);
  return {spare == Pipe::kLogic ? quad & 0x00ff00ff : quad - 256 * odd, odd};
}

// A lane's 128 codes, as a plane of their low bits and a plane of their high bits. Both are made of
// "quads": quad 2 * step + side has that step's columns 0, 2, 1 and 3 in the four bytes of a word.
// A plane of b bits keeps 8 / b quads in each word.
template <int kLow, int kHigh = 0>
struct Codes {
  static constexpr int kWords = 4 * (kLow + kHigh);

  struct Packed {
    uint4 words[kWords / 4][kWarpSize];
  };

  __device__ void Load(const Packed& packed, int lane) {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      const uint4 four = packed.words[i / 4][lane];
      words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
    }
  }

  // Nibbles are masked where they lie, which leaves those of the bottom row 16 times as large.
  static constexpr bool kInPlace = kLow == 4 && kHigh == 0;
  __host__ __device__ static constexpr int Gain(int side) { return kInPlace && side == 1 ? 16 : 1; }

  // The codes of columns 0 and 1, and of columns 2 and 3, as pairs of subnormals.
  __device__ uint2 Subnormals(int step, int side) const {
    if constexpr (kInPlace) {
      const uint32_t mask = 0x000f000f << 4 * side;
      return {words[step] & mask, words[step] >> 8 & mask};
    } else {
      uint32_t quad = Field<kLow, 0>(words, 2 * step + side);
      if constexpr (kHigh > 0) quad |= Field<kHigh, kLow>(words + 4 * kLow, 2 * step + side);
      return SpreadQuad(quad, kLow == 8 ? Pipe::kLogic : Pipe::kMultiply);
    }
  }

  template <int kBits, int kTo>
  __device__ static uint32_t Field(const uint32_t* plane, int quad) {
    const uint32_t word = plane[quad / (8 / kBits)];
    const int from = quad % (8 / kBits) * kBits;
    return (from >= kTo ? word >> (from - kTo) : word << (kTo - from)) &
           ((1u << kBits) - 1) * 0x01010101 << kTo;
  }

  uint32_t words[kWords];
};

// Sixteen levels, half of them negative, as two tables of magnitudes for PickBytes.
struct LevelTables {
  constexpr explicit LevelTables(Levels levels) : swap(levels.back() < 0 ? 8 : 0) {
    for (int i = 0; i < 8; ++i) {
      negative |= static_cast<uint64_t>(-levels[i ^ swap]) << 8 * i;
      positive |= static_cast<uint64_t>(levels[(15 - i) ^ swap]) << 8 * i;
    }
  }

  uint64_t negative = 0;
  uint64_t positive = 0;  // Backwards, so that 15 - index picks from it.
  int swap;               // Turns a file's index into ours, in which negative levels come first.
};

// Four-bit indices into levels. Word `step` has the quad of the top row in its low nibbles and that
// of the bottom row in its high ones.
template <Format kFormat>
struct IndexedCodes : Codes<4> {
  static constexpr LevelTables kTables{kFormat == Format::kMXFP4 ? kFp4Levels : kIq4Levels};

  __host__ __device__ static constexpr int Gain(int) { return 1; }

  // A table gives zero for an index above 7. The code is 128 + level.
  __device__ uint2 Subnormals(int step, int side) const {
    const uint32_t word = words[step];
    const uint32_t four = side == 0 ? word : AddHalf(0, 1, word, side);
    const uint32_t quad = 0x80808080 - PickBytes(InRegisters(kTables.negative), four) +
                          PickBytes(InRegisters(kTables.positive), AddHalf(0xffff, -1, word, side));
    return SpreadQuad(quad, side == 0 ? Pipe::kLogic : Pipe::kMultiply);
  }
};

// One bit a weight, which gives the codes 0 and 2.
struct SignCodes : Codes<1> {
  __device__ uint2 Subnormals(int step, int side) const {
    return SpreadQuad(Field<1, 1>(words, 2 * step + side), Pipe::kMultiply);
  }
};

// E4M3 numbers, whose bits moved into an f16 give a 256th of them. Each half of a word has the
// number of column 0 or 1 in those places, and that of column 2 or 3 in the bits that are left.
struct FloatCodes : Codes<8> {
  __host__ __device__ static constexpr int Gain(int) { return 1 << 16; }

  __device__ static uint32_t Half(uint32_t first, uint32_t second) {
    return (first & 0x80) << 8 | (first & 0x7f) << 7 | (second & 0x80) << 7 | (second & 0x7f);
  }

  __device__ uint2 Subnormals(int step, int side) const {
    const uint32_t word = words[2 * step + side];
    return {word & 0xbf80bf80, (word << 7 & 0x3f803f80) | (word << 1 & 0x80008000)};
  }
};

}  // namespace isofuse::cuda
