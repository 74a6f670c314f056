// Turns rows as files store them into packed tiles (packed_matrix.h).
//
// A block packs one tile. It first finds each row's power of two; then each warp packs whole units.
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cuda/weights/pack_unit.cuh"

namespace isofuse::cuda {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Adds at least the largest number that block `index` puts into an f16, before the power of two.
template <typename Block>
__device__ void AddPeak(const FileRow<Block>& row, int index, blocks::Peak& peak) {
  const Block& block = row.data[index];
  if constexpr (std::is_same_v<Block, blocks::F8_E4M3>) {
    peak.Add(block.finite() ? row.PatchScale(index) * 512 : kNan);
  } else if constexpr (blocks::Dense<Block>) {
    peak.Add(block.finite() ? block.Value() : kNan);
  } else {
    constexpr int kGroups = WeightsIn<Block>() / blocks::kGroup;
    constexpr int kGroupsOfScale = Block::kTraits.scale_columns / blocks::kGroup;
    constexpr int kFieldLimit = Block::kTraits.field_limit;
    for (int group = 0; group < kGroups; group += kGroupsOfScale) {
      peak.Add(block.Scale(group) * kFieldLimit * kCodeUnit);
    }
    peak.Add(block.Offset() * (kFieldLimit > 1 ? kCodeUnit : 1));
  }
}

__device__ float BiasOf(const FileRows& rows, bool exists, int index) {
  return exists && rows.bias ? rows.bias[index] : 0;
}

template <typename Block, typename Packed>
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
  const auto row_of = [&](int g, int side) -> FileRow<Block> {
    const FileRows& rows = p.sides[side];
    const bool exists = row_index(g, side) < matrix.rows;
    const size_t index = exists ? row_index(g, side) - p.first_row : 0;
    return {exists, reinterpret_cast<const Block*>(rows.data + index * p.row_bytes),
            rows.scales_in_row > 1 ? rows.scales + index * rows.scales_in_row : nullptr,
            rows.scale_columns};
  };

  for (int side = 0; side < 2; ++side) {
    const int g = Warp();
    const FileRow<Block> row = row_of(g, side);
    blocks::Peak peak;
    for (int i = Lane(); row.exists && i < matrix.columns / WeightsIn<Block>(); i += kWarpSize) {
      AddPeak(row, i, peak);
    }
    peak.bits = __reduce_max_sync(kAllLanes, peak.bits);
    if (Lane() != 0) continue;
    const FileRows& rows = p.sides[side];
    const int index = row_index(g, side);
    const ExactScale scale = ExactScale::For<15>(peak.value());
    const float whole =
        row.exists && rows.scales_in_row == 1 ? rows.scales[index - p.first_row] : 1;
    factors[g][side] = scale.factor;
    const auto own = [&](float2* pairs) { return &pairs[tile * kTilePairs + g].x + side; };
    *own(matrix.scales) = peak.finite() ? scale.inverse * whole : kNan;
    if (matrix.biases) *own(matrix.biases) = BiasOf(rows, row.exists, index);
  }
  __syncthreads();

  const int g = Lane() / 4;
  auto* slabs =
      reinterpret_cast<typename Packed::Slab*>(p.packed + blockIdx.x * matrix.tile_bytes());
  for (int unit = Warp(); unit < matrix.units(); unit += kWarps) {
    const int columns = LaneColumnsIn(unit, matrix.columns);
    const int first = unit * kProductUnit + Lane() % 4 * columns;
    const LaneColumns<Block, Packed> own = {
        {row_of(g, 0), row_of(g, 1)},
        {factors[g][0], factors[g][1]},
        min(first + columns, matrix.columns),
        first,
        matrix.slab.column_bytes > 0 ? columns : kProductUnit / 4};
    PackUnit(own, slabs + unit * matrix.slab.per_unit);
  }
}

template <typename Wanted>
constexpr bool IsPackedAs(Format format) {
  bool same = false;
  WithPackedFormat(format, [&]<typename Packed>(Packed) { same = std::is_same_v<Packed, Wanted>; });
  return same;
}

struct Packer {
  void (*kernel)(PackParams, Stamp);
  SlabShape slab;
  std::vector<uint32_t> (*codebook)();
};

template <typename Block>
std::vector<uint32_t> PackedBook() {
  return PackCodebook(Block::Book(), Block::kTraits.signs);
}

template <typename Block, typename Packed>
Packer MakePacker() {
  static_assert(sizeof(typename Packed::Slab) % 16 == 0);
  Packer packer = {Pack<Block, Packed>,
                   {sizeof(typename Packed::Slab), kUnitSteps / Packed::kSteps}};
  if constexpr (!blocks::Dense<Block>) {
    using Layout = typename Packed::Codes;
    if (std::is_base_of_v<Codes<4>, Layout> || std::is_same_v<Codes<8>, Layout>)
      packer.slab.column_bytes = sizeof(typename Layout::Packed) / (kProductUnit / 4);
  }
  if constexpr (requires { Block::Book(); }) {
    packer.slab.codebook_bytes = Packed::Codes::kCodebookBytes;
    packer.codebook = PackedBook<Block>;
  }
  return packer;
}

template <Format kFormat>
Packer PackerFor() {
  Packer packer = {};
  WithPackedFormat(kFormat, [&]<typename Packed>(Packed) {
    if constexpr (IsPackedAs<Packed>(kFormat)) packer = MakePacker<blocks::Of<kFormat>, Packed>();
  });
  return packer;
}

template <size_t... kIndex>
Packer PackerOf(Format format, std::index_sequence<kIndex...>) {
  constexpr Packer (*kMakers[])() = {PackerFor<static_cast<Format>(kIndex)>...};
  return kMakers[static_cast<size_t>(format)]();
}

Packer PackerOf(Format format) {
  return PackerOf(format, std::make_index_sequence<kFormatCount>());
}

}  // namespace

SlabShape SlabOf(Format format) { return PackerOf(format).slab; }

std::vector<uint32_t> CodebookOf(Format format) {
  const Packer packer = PackerOf(format);
  return packer.codebook ? packer.codebook() : std::vector<uint32_t>();
}

Launch PackTiles(const PackParams& params, int tiles) {
  return {PackerOf(params.matrix.format).kernel, params, dim3(tiles)};
}

}  // namespace isofuse::cuda
