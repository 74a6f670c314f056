// How a warp fills each packed layout from a format's description (graph/formats/blocks.h).
// Rows and columns past the matrix's edge become zeros.
#pragma once

#include "backends/cuda/weights/exact_scale.cuh"
#include "backends/cuda/weights/packed_formats.cuh"
#include "graph/formats/blocks.h"

namespace isofuse::cuda {

inline constexpr float kCodeUnit = 0x1p24f;  // Codes are read as multiples of its inverse.

template <typename Block>
constexpr int WeightsIn() {
  if constexpr (blocks::Dense<Block>) {
    return 1;
  } else {
    return Block::kTraits.weights;
  }
}

// A row as its file has it.
template <typename Block>
struct FileRow {
  __device__ float PatchScale(int column) const {
    return patch_scales ? patch_scales[column / patch_columns] : 1;
  }

  bool exists;  // Past the matrix's edge, the rest is that of another row.
  const Block* data;
  const float* patch_scales;  // Null unless the row has several.
  int patch_columns;
};

// One lane's 64 columns of its two rows.
template <typename Block, typename Packed>
struct LaneColumns {
  static constexpr int kWeights = WeightsIn<Block>();

  // read(the block with the lane's `column`), or zero past the edge. A null pointer would say that
  // as well, but ptxas 13.0 tests such a pointer a cycle before it has been cleared.
  template <typename Read>
  __device__ auto From(int side, int column, Read read) const {
    const auto value = read(rows[side].data[min(first + column, columns - 1) / kWeights]);
    return rows[side].exists && first + column < columns ? value : 0;
  }

  // In its block.
  __device__ unsigned Column(int column) const {
    return static_cast<unsigned>(first + column) % kWeights;
  }
  __device__ int Group(int column) const { return Column(column) / blocks::kGroup; }

  __device__ uint32_t Code(int side, int column) const {
    return From(side, column, [&](const Block& block) -> uint32_t {
      if constexpr (blocks::Dense<Block>) {
        return block.bits;
      } else {
        return block.Code(Group(column), Column(column) % blocks::kGroup);
      }
    });
  }

  __device__ int Field(int side, int column) const {
    return From(side, column, [&](const Block& block) { return block.Field(Group(column)); });
  }

  __device__ int OffsetField(int side, int column) const {
    return From(side, column, [&](const Block& block) { return block.OffsetField(Group(column)); });
  }

  // The f16 that multiplies the codes at `column`, with `field` folded into it.
  __device__ half Scale(int side, int column, int field = 1) const {
    const float scale = From(side, column, [&](const Block& block) {
      if constexpr (blocks::Dense<Block>) {
        return rows[side].PatchScale(min(first + column, columns - 1));
      } else {
        return block.Scale(Group(column)) * field;
      }
    });
    return __float2half_rn(scale * (kCodeUnit / Packed::Codes::Gain(side)) * factors[side]);
  }

  __device__ half Offset(int side, int column, float unit) const {
    const float offset = From(side, column, [](const Block& block) { return block.Offset(); });
    return __float2half_rn(offset * unit * factors[side]);
  }

  FileRow<Block> rows[2];
  float factors[2];  // The rows' powers of two.
  int columns;       // The lane's end, or the row's if that comes sooner.
  int first;
  int stored;  // Of the lane's 64.
};

// ---- Scales ----

template <int kZero>
__device__ void PackScales(const HalfScales<kZero>&, const auto& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    const auto scale = [&](int column) { return own.Scale(side, column, own.Field(side, column)); };
    packed.scales[Lane()][side] = half2(scale(0), scale(32));
  }
}

template <int kZero>
__device__ void PackScales(const PowerScales<kZero>&, const auto& own, auto& packed) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= __half_as_ushort(own.Scale(i / 2, i % 2 * 32)) >> 8 << 8 * i;
  packed.bytes[Lane()] = bytes;
}

template <int kZero>
__device__ void PackScales(const LaneScales<kZero>&, const auto& own, auto& packed) {
  packed.scales[Lane()] = half2(own.Scale(0, 0), own.Scale(1, 0));
}

template <int kZero>
__device__ void PackScales(const ShortScales<kZero>&, const auto& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    uint32_t bytes = 0;
    for (int i = 0; i < 4; ++i)
      bytes |= (__half_as_ushort(own.Scale(side, 16 * i)) >> 7 & 0xffu) << 8 * i;
    packed.bytes[Lane()][side] = bytes;
  }
}

__device__ void PackScales(const HalfPairs&, const auto& own, auto& packed) {
  for (int i = 0; i < 4; ++i) {
    const int side = i / 2;
    const int column = i % 2 * 32;
    packed.pairs[Lane()][side][i % 2] = half2(own.Scale(side, column), own.Offset(side, column, 1));
  }
}

__device__ void PackRowScales(const auto& own, half (&row_scales)[kTilePairs][2]) {
  for (int side = 0; side < 2 && Lane() % 4 == 0; ++side)
    row_scales[Lane() / 4][side] = own.Scale(side, 0);
}

__device__ void PackRowScales(const auto& own, half2 (&row_scales)[kTilePairs][2]) {
  for (int side = 0; side < 2 && Lane() % 4 == 0; ++side)
    row_scales[Lane() / 4][side] = half2(own.Scale(side, 0), own.Offset(side, 0, kCodeUnit));
}

template <int kZero>
__device__ void PackScales(const ByteScales<kZero>&, const auto& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    uint32_t biased = 0;
    for (int i = 0; i < 4; ++i) biased |= (own.Field(side, 16 * i) + 128u) << 8 * i;
    packed.biased[Lane()][side] = biased;
  }
  PackRowScales(own, packed.row_scales);
}

template <int kColumns, int kZero>
__device__ void PackScales(const OddScales<kColumns, kZero>&, const auto& own, auto& packed) {
  constexpr int kFields = OddScales<kColumns, kZero>::kFields;
  uint32_t nibbles = 0;
  for (int i = 0; i < 2 * kFields; ++i)
    nibbles |= own.Field(i / kFields, i % kFields * kColumns) / 2u << 4 * i;
  packed.nibbles[Lane()] = nibbles;
  PackRowScales(own, packed.row_scales);
}

__device__ void PackScales(const NibbleScales&, const auto& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    uint32_t nibbles = 0;
    for (int i = 0; i < 4; ++i) {
      const uint32_t both = own.Field(side, 16 * i) | own.OffsetField(side, 16 * i) << 16;
      nibbles |= both << 4 * i;
    }
    packed.nibbles[Lane()][side] = nibbles;
  }
  PackRowScales(own, packed.row_scales);
}

template <int kMiddle>
__device__ void PackScales(const SixBitScales<kMiddle>&, const auto& own, auto& packed) {
  uint32_t low = 0;
  uint32_t high = 0;
  for (int which = 0; which < 2; ++which) {
    const auto field = [&](int i) -> uint32_t {
      return which == 0 ? own.Field(i / 2, i % 2 * 32) : own.OffsetField(i / 2, i % 2 * 32);
    };
    low |= (field(0) | field(1) << 6 | (field(2) & 15) << 12) << 16 * which;
    high |= (field(3) | field(2) >> 4 << 6) << 8 * which;
  }
  packed.low[Lane()] = low;
  packed.high[Lane()] = high;
  PackRowScales(own, packed.row_scales);
}

// ---- Codes ----

// Word `index` of a plane that holds `bits` bits, from bit `from` up, of byte_of(quad, byte).
__device__ uint32_t PlaneWord(int bits, int from, int index, auto byte_of) {
  uint32_t word = 0;
  for (int shift = 0, quad = index * 8 / bits; shift < 8; shift += bits, ++quad) {
    for (int i = 0; i < 4; ++i)
      word |= (byte_of(quad, i) >> from & ((1 << bits) - 1)) << (shift + 8 * i);
  }
  return word;
}

__device__ uint32_t& LaneWord(auto& codes, int index) {
  return reinterpret_cast<uint32_t*>(&codes.words[index / 4][Lane()])[index % 4];
}

template <int kLow, int kHigh>
__device__ void PackCodes(const Codes<kLow, kHigh>&, const auto& own, auto& packed) {
  const auto code = [&](int quad, int i) {
    return own.Code(quad % 2, quad / 2 * 4 + i % 2 * 2 + i / 2);
  };
#pragma unroll 1
  for (int i = 0; i < own.stored * kLow / 16; ++i)
    LaneWord(packed, i) = PlaneWord(kLow, 0, i, code);
  if constexpr (kHigh > 0) {
#pragma unroll 1
    for (int i = 0; i < 4 * kHigh; ++i)
      LaneWord(packed, 4 * kLow + i) = PlaneWord(kHigh, kLow, i, code);
  }
}

template <Format kFormat>
__device__ void PackCodes(const IndexedCodes<kFormat>&, const auto& own, auto& packed) {
  constexpr int kSwap = IndexedCodes<kFormat>::kTables.swap;
#pragma unroll 1
  for (int step = 0; step < own.stored / 4; ++step) {
    uint32_t word = 0;
    for (int i = 0; i < 8; ++i)
      word |= (own.Code(i / 4, 4 * step + i % 2 * 2 + i / 2 % 2) ^ kSwap) << 4 * i;
    LaneWord(packed, step) = word;
  }
}

__device__ void PackCodes(const FloatCodes&, const auto& own, auto& packed) {
#pragma unroll 1
  for (int quad = 0; quad < 2 * kUnitSteps; ++quad) {
    const auto code = [&](int column) { return own.Code(quad % 2, quad / 2 * 4 + column); };
    LaneWord(packed, quad) = FloatCodes::Half(code(0), code(2)) | FloatCodes::Half(code(1), code(3))
                                                                      << 16;
  }
}

template <int kRun, int kBits, bool kSigns>
__device__ void PackCodes(const CodebookCodes<kRun, kBits, kSigns>&, const auto& own,
                          auto& packed) {
  using Layout = CodebookCodes<kRun, kBits, kSigns>;
  const auto word = [&](int i) -> uint32_t& { return packed.words[packed.Place(i, Lane())]; };
  const auto index = [&](int quad, int i) -> uint32_t {
    const int column = (4 * quad + i) / 2 * kRun;
    return own.From(i % 2, column,
                    [&](const auto& block) { return block.Index(own.Column(column) / kRun); });
  };
#pragma unroll 1
  for (int i = 0; i < Layout::kLowWords; ++i) word(i) = PlaneWord(8, 0, i, index);
  if constexpr (kBits > 8) {
#pragma unroll 1
    for (int i = Layout::kWideWords; i < Layout::kWords; ++i)
      word(i) = PlaneWord(kBits - 8, 8, i - Layout::kWideWords, index);
  }
  if constexpr (kSigns) {
#pragma unroll 1
    for (int i = 0; i < Layout::kSignWords; ++i) {
      uint32_t signs = 0;
      for (int side = 0; side < 2; ++side) {
        for (int column = 16 * i; column < 16 * i + 16; ++column) {
          const uint32_t sign = own.From(side, column, [&](const auto& block) {
            return block.Signs(own.Column(column) / 8) >> column % 8 & 1;
          });
          signs |= sign << Layout::SignBit(column / kRun * 2 + side, column % kRun);
        }
      }
      word(Layout::kLowWords + i) = signs;
    }
  }
}

// ---- Whole units ----

template <typename Block, typename Packed>
__device__ void PackUnit(const LaneColumns<Block, Packed>& own, typename Packed::Slab* slab) {
  PackCodes(typename Packed::Codes{}, own, slab->codes);
  PackScales(typename Packed::Scales{}, own, slab->scales);
}

template <typename Number>
__device__ void PackUnit(const LaneColumns<Number, Dense>& own, Dense::Slab* slabs) {
  // The row's power of two leaves all below 2^16, so the limit only rounds the last few downwards.
  const auto weight = [&](int side, int column) {
    const float value = own.From(side, column, [](const Number& number) { return number.Value(); });
    return fminf(fmaxf(value * own.factors[side], -kMaxHalf), kMaxHalf);
  };
  const auto pair = [&](int side, int column) {
    return ToHalves(weight(side, column), weight(side, column + 1));
  };
#pragma unroll 1
  for (int step = 0; step < kUnitSteps; ++step) {
    slabs[step / Dense::kSteps].fragments[step % Dense::kSteps][Lane()] = {
        pair(0, 4 * step), pair(1, 4 * step), pair(0, 4 * step + 2), pair(1, 4 * step + 2)};
  }
}

}  // namespace isofuse::cuda
