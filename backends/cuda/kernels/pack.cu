// Turns rows as files store them into packed tiles (packed_matrix.h).
//
// A block packs one tile. It first finds each row's power of two; then each warp packs whole units.
// Rows and columns past the matrix's edge become zeros.
#include <cuda_bf16.h>

#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/packed_formats.cuh"

namespace isofuse::cuda {
namespace {

constexpr float kCodeUnit = 0x1p24f;  // Codes are read as multiples of its inverse.

__device__ int Nibble(const uint8_t* run, int bytes, int i) {
  return run[i % bytes] >> i / bytes * 4 & 15;
}

// The blocks of each file format. Peak is the largest number that the block puts into an f16,
// before the row's power of two.

template <typename T>
struct Element {
  using Packed = Dense;
  static constexpr int kWeights = 1;
  __device__ float Peak() const { return fabsf(static_cast<float>(value)); }
  T value;
};

struct HalfScaled {
  static constexpr int kWeights = 32;
  __device__ float Peak() const { return fabsf(__half2float(scale)) * kCodeUnit; }
  half scale;
};

struct BlockQ8_0 : HalfScaled {
  using Packed = PackedQ8_0;
  __device__ int Code(int i) const { return values[i] + 128; }
  int8_t values[32];
};

struct BlockQ4_0 : HalfScaled {
  using Packed = PackedQ4_0;
  __device__ int Code(int i) const { return Nibble(nibbles, 16, i); }
  uint8_t nibbles[16];
};

struct BlockQ5_0 : HalfScaled {
  using Packed = PackedQ5_0;
  __device__ int Code(int i) const {
    return Nibble(nibbles, 16, i) | (fifths[i / 8] >> i % 8 & 1) << 4;
  }
  uint8_t fifths[4];
  uint8_t nibbles[16];
};

struct BlockQ4_K {
  using Packed = PackedQ4_K;
  static constexpr int kWeights = 256;
  __device__ float Peak() const {
    return fmaxf(fabsf(__half2float(scale)) * 64, fabsf(__half2float(minimum))) * kCodeUnit;
  }
  __device__ int Code(int i) const { return Nibble(nibbles + i / 64 * 32, 32, i % 64); }
  // `which` is 0 for a group's scale and 1 for its minimum.
  __device__ uint32_t Field(int group, int which) const {
    const int own = fields[which * 4 + group % 4];
    return group < 4 ? own & 63 : (fields[4 + group] >> which * 4 & 15) | own >> 6 << 4;
  }
  half scale;
  half minimum;
  uint8_t fields[12];
  uint8_t nibbles[128];
};

struct BlockQ6_K {
  using Packed = PackedQ6_K;
  static constexpr int kWeights = 256;
  __device__ float Peak() const { return fabsf(__half2float(scale)) * 128 * kCodeUnit; }
  __device__ int Code(int i) const {
    const int high = bit_pairs[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3;
    return Nibble(nibbles + i / 128 * 64, 64, i % 128) | high << 4;
  }
  uint8_t nibbles[128];
  uint8_t bit_pairs[64];
  int8_t group_scales[16];
  half scale;
};

// One lane's 64 columns of its two rows.
template <typename Block>
struct LaneColumns {
  // The block with the lane's `column`, or null past the matrix's edge.
  __device__ const Block* At(int side, int column) const {
    const bool inside = rows[side] != nullptr && first + column < columns;
    return inside ? rows[side] + (first + column) / Block::kWeights : nullptr;
  }

  __device__ uint32_t Code(int side, int column) const {
    const Block* block = At(side, column);
    return block ? block->Code((first + column) % Block::kWeights) : 0;
  }

  // The f16 that multiplies the codes at `column`.
  __device__ half Scale(int side, int column) const {
    const Block* block = At(side, column);
    const float unit = kCodeUnit / Block::Packed::Codes::Gain(side);
    return __float2half_rn(block ? __half2float(block->scale) * unit * factors[side] : 0);
  }

  const Block* rows[2];
  float factors[2];
  int columns;
  int first;
};

template <int kZero, typename Block>
__device__ void PackScales(HalfScales<kZero>, const LaneColumns<Block>& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    packed.scales[Lane()][side] = half2(own.Scale(side, 0), own.Scale(side, 32));
  }
}

template <int kZero, typename Block>
__device__ void PackScales(ByteScales<kZero>, const LaneColumns<Block>& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    const Block* block = own.At(side, 0);
    uint32_t biased = 0;
    for (int i = 0; block && i < 4; ++i) {
      biased |= uint32_t(block->group_scales[Lane() % 4 * 4 + i] + 128) << 8 * i;
    }
    packed.biased[Lane()][side] = biased;
    if (Lane() % 4 == 0) packed.row_scales[Lane() / 4][side] = own.Scale(side, 0);
  }
}

template <typename Block>
__device__ void PackScales(SixBitScales, const LaneColumns<Block>& own, auto& packed) {
  uint32_t low = 0;
  uint32_t high = 0;
  for (int which = 0; which < 2; ++which) {
    const auto field = [&](int i) {
      const Block* block = own.At(i / 2, 0);
      return block ? block->Field(Lane() % 4 * 2 + i % 2, which) : 0;
    };
    low |= (field(0) | field(1) << 6 | (field(2) & 15) << 12) << 16 * which;
    high |= (field(3) | field(2) >> 4 << 6) << 8 * which;
  }
  packed.low[Lane()] = low;
  packed.high[Lane()] = high;
  for (int side = 0; side < 2 && Lane() % 4 == 0; ++side) {
    const Block* block = own.At(side, 0);
    const float minimum = block ? __half2float(block->minimum) * kCodeUnit * own.factors[side] : 0;
    packed.row_scales[Lane() / 4][side] = half2(own.Scale(side, 0), __float2half_rn(-minimum));
  }
}

// Word `index` of the plane that holds `bits` bits of each code, from bit `from` up.
template <typename Block>
__device__ uint32_t PlaneWord(const LaneColumns<Block>& own, int bits, int from, int index) {
  uint32_t word = 0;
  for (int shift = 0, quad = index * 8 / bits; shift < 8; shift += bits, ++quad) {
    for (int i = 0; i < 4; ++i) {
      const uint32_t field = own.Code(quad % 2, quad / 2 * 4 + i) >> from & ((1 << bits) - 1);
      word |= field << (shift + i / 2 * 8 + i % 2 * 16);
    }
  }
  return word;
}

template <typename Block>
__device__ void PackUnit(const LaneColumns<Block>& own, typename Block::Packed::Slab* slab) {
  using Codes = typename Block::Packed::Codes;
  constexpr int kLowWords = 4 * Codes::kLowBits;
#pragma unroll 1
  for (int i = 0; i < Codes::kWords; ++i) {
    reinterpret_cast<uint32_t*>(&slab->codes[i / 4][Lane()])[i % 4] =
        i < kLowWords ? PlaneWord(own, Codes::kLowBits, 0, i)
                      : PlaneWord(own, Codes::kHighBits, Codes::kLowBits, i - kLowWords);
  }
  PackScales(typename Block::Packed::Scales{}, own, slab->scales);
}

template <typename T>
__device__ void PackUnit(const LaneColumns<Element<T>>& own, Dense::Slab* slabs) {
  const auto weight = [&](int side, int column) {
    const Element<T>* element = own.At(side, column);
    return element ? ClampToHalf(static_cast<float>(element->value) * own.factors[side]) : 0;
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

template <typename Block>
__global__ void __launch_bounds__(kThreads) Pack(const __grid_constant__ PackParams p, Stamp) {
  static_assert(kWarps == kTilePairs);
  __shared__ float factors[kTilePairs][2];
  const PackedMatrix& matrix = p.matrix;
  const int tile = p.first_tile + blockIdx.x;
  const auto row_index = [&](int g, int side) {
    const int pair = tile * kTilePairs + g;
    const int stride = matrix.pair_stride;
    return stride == 0 ? pair : FirstOfPair(pair, stride) + side * stride;
  };
  const auto row = [&](int g, int side) -> const Block* {
    const int index = row_index(g, side);
    if (index >= matrix.rows) return nullptr;
    return reinterpret_cast<const Block*>(p.rows[side] + (index - p.first_row) * p.row_bytes);
  };

  for (int side = 0; side < 2; ++side) {
    const Block* blocks = row(Warp(), side);
    float peak = 0;
    for (int i = Lane(); blocks && i < matrix.columns / Block::kWeights; i += kWarpSize) {
      peak = fmaxf(peak, blocks[i].Peak());
    }
    const ExactScale scale = ExactScale::For<15>(LaneMax(peak));
    const int g = Warp();
    if (Lane() != 0) continue;
    factors[g][side] = scale.factor;
    PairAffine& affine = matrix.affine[tile * kTilePairs + g];
    affine.scale[side] = scale.inverse;
    affine.bias[side] = blocks && p.bias[side] ? p.bias[side][row_index(g, side)] : 0;
  }
  __syncthreads();

  const int g = Lane() / 4;
  auto* slabs =
      reinterpret_cast<typename Block::Packed::Slab*>(matrix.slabs + tile * matrix.tile_bytes());
  for (int unit = Warp(); unit < matrix.units(); unit += kWarps) {
    const LaneColumns<Block> own = {{row(g, 0), row(g, 1)},
                                    {factors[g][0], factors[g][1]},
                                    matrix.columns,
                                    unit * kProductUnit + Lane() % 4 * 64};
    PackUnit(own, slabs + unit * matrix.slab.per_unit);
  }
}

// In the order of Format.
constexpr void (*kPackers[])(PackParams, Stamp) = {
    Pack<Element<float>>, Pack<Element<half>>, Pack<Element<nv_bfloat16>>,
    Pack<BlockQ8_0>,      Pack<BlockQ4_0>,     Pack<BlockQ5_0>,
    Pack<BlockQ4_K>,      Pack<BlockQ6_K>};

}  // namespace

SlabShape SlabOf(Format format) {
  SlabShape shape{};
  WithPackedFormat(format, [&]<typename Packed>(Packed) {
    static_assert(sizeof(typename Packed::Slab) % 16 == 0);
    shape = {sizeof(typename Packed::Slab), kUnitSteps / Packed::kSteps};
  });
  return shape;
}

Launch PackTiles(const PackParams& params, int tiles) {
  return {kPackers[static_cast<int>(params.matrix.format)], params, dim3(tiles)};
}

}  // namespace isofuse::cuda
