// Turns rows as files store them into packed tiles (packed_matrix.h).
//
// A block packs one tile. It first finds each row's power of two; then each warp packs whole units.
// Rows and columns past the matrix's edge become zeros.
#include "backends/cuda/driver/butterfly.cuh"
#include "backends/cuda/weights/exact_scale.cuh"
#include "backends/cuda/weights/file_blocks.cuh"

namespace isofuse::cuda {
namespace {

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
    return __float2half_rn(
        block ? block->Scale((first + column) % Block::kWeights) * unit * factors[side] : 0);
  }

  const Block* rows[2];
  float factors[2];
  int columns;
  int first;
};

template <int kZero, typename Block>
__device__ void PackScales(const HalfScales<kZero>&, const LaneColumns<Block>& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    packed.scales[Lane()][side] = half2(own.Scale(side, 0), own.Scale(side, 32));
  }
}

template <int kZero, typename Block>
__device__ void PackScales(const ByteScales<kZero>&, const LaneColumns<Block>& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    const Block* block = own.At(side, 0);
    uint32_t biased = 0;
    for (int i = 0; block && i < 4; ++i) {
      biased |= static_cast<uint32_t>(block->GroupScale(Lane() % 4 * 4 + i) + 128) << 8 * i;
    }
    packed.biased[Lane()][side] = biased;
    if (Lane() % 4 == 0) packed.row_scales[Lane() / 4][side] = own.Scale(side, 0);
  }
}

template <typename Block>
__device__ void PackScales(const HalfPairs&, const LaneColumns<Block>& own, auto& packed) {
  for (int i = 0; i < 4; ++i) {
    const int side = i / 2;
    const Block* block = own.At(side, i % 2 * 32);
    const float offset = block ? __half2float(block->offset) * own.factors[side] : 0;
    packed.pairs[Lane()][side][i % 2] = half2(own.Scale(side, i % 2 * 32), __float2half_rn(offset));
  }
}

template <typename Block>
__device__ void PackRowScales(const LaneColumns<Block>& own, half2 (&row_scales)[kTilePairs][2]) {
  for (int side = 0; side < 2 && Lane() % 4 == 0; ++side) {
    const Block* block = own.At(side, 0);
    const float minimum = block ? __half2float(block->minimum) * kCodeUnit * own.factors[side] : 0;
    row_scales[Lane() / 4][side] = half2(own.Scale(side, 0), __float2half_rn(-minimum));
  }
}

template <typename Block>
__device__ void PackScales(const NibbleScales&, const LaneColumns<Block>& own, auto& packed) {
  for (int side = 0; side < 2; ++side) {
    const Block* block = own.At(side, 0);
    uint32_t nibbles = 0;
    for (int i = 0; block && i < 8; ++i)
      nibbles |= block->Field(Lane() % 4 * 4 + i % 4, i / 4) << 4 * i;
    packed.nibbles[Lane()][side] = nibbles;
  }
  PackRowScales(own, packed.row_scales);
}

template <int kMiddle, typename Block>
__device__ void PackScales(const SixBitScales<kMiddle>&, const LaneColumns<Block>& own,
                           auto& packed) {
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
  PackRowScales(own, packed.row_scales);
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

__device__ uint32_t& LaneWord(auto& codes, int index) {
  return reinterpret_cast<uint32_t*>(&codes.words[index / 4][Lane()])[index % 4];
}

template <int kLow, int kHigh, typename Block>
__device__ void PackCodes(const Codes<kLow, kHigh>&, const LaneColumns<Block>& own, auto& packed) {
#pragma unroll 1
  for (int i = 0; i < 4 * (kLow + kHigh); ++i) {
    const bool low = i < 4 * kLow;
    LaneWord(packed, i) =
        PlaneWord(own, low ? kLow : kHigh, low ? 0 : kLow, low ? i : i - 4 * kLow);
  }
}

template <Format kFormat, typename Block>
__device__ void PackCodes(const IndexedCodes<kFormat>&, const LaneColumns<Block>& own,
                          auto& packed) {
  constexpr int kSwap = IndexedCodes<kFormat>::kTables.swap;
#pragma unroll 1
  for (int step = 0; step < kUnitSteps; ++step) {
    uint32_t word = 0;
    for (int i = 0; i < 8; ++i)
      word |= (own.Code(i / 4, 4 * step + i % 2 * 2 + i / 2 % 2) ^ kSwap) << 4 * i;
    LaneWord(packed, step) = word;
  }
}

template <typename Block>
__device__ void PackUnit(const LaneColumns<Block>& own, typename Block::Packed::Slab* slab) {
  PackCodes(typename Block::Packed::Codes{}, own, slab->codes);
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
    Pack<BlockQ4_K>,      Pack<BlockQ6_K>,     Pack<BlockQ4_1>,
    Pack<BlockQ5_1>,      Pack<BlockQ2_K>,     Pack<BlockQ3_K>,
    Pack<BlockQ5_K>,      Pack<BlockIQ4_NL>,   Pack<BlockIQ4_XS>,
    Pack<BlockMXFP4>};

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
