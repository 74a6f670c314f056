// A thread decodes 64 columns of one token's row, standing in for the lane of a product that owns
// them.
#include "backends/cuda/kernels/embed.h"
#include "backends/cuda/weights/packed_formats.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kLaneColumns = kProductUnit / 4;

template <typename Packed>
__device__ void DecodeColumns(const EmbedParams& p, int row, TokenId token, int unit) {
  const PackedMatrix& table = p.table;
  const int own_columns = LaneColumnsIn(unit, table.columns);
  const int first_column = unit * kProductUnit + Lane() % 4 * own_columns;
  const int end = min(first_column + own_columns, table.columns);
  const int tile = token / kTileRows;
  const int g = token % kTilePairs;
  const int side = token % kTileRows / kTilePairs;
  const float2 scales = table.scales[tile * kTilePairs + g];
  const float scale = side == 0 ? scales.x : scales.y;
  const auto* slabs =
      reinterpret_cast<const typename Packed::Slab*>(table.slabs + tile * table.tile_bytes()) +
      unit * table.slab.per_unit;
  typename Packed::Decoder decoders[kUnitSteps / Packed::kSteps];
#pragma unroll
  for (int i = 0; i < kUnitSteps / Packed::kSteps; ++i) {
    decoders[i].Load(slabs[i], 4 * g + Lane() % 4);
  }

  float* out = p.out + static_cast<size_t>(row) * table.columns;
  float squares = 0;
#pragma unroll
  for (int step = 0; step < kUnitSteps; ++step) {
    const Fragment fragment = decoders[step / Packed::kSteps](step % Packed::kSteps);
    const float2 low = __half22float2(AsHalves(side ? fragment.pairs[1] : fragment.pairs[0]));
    const float2 high = __half22float2(AsHalves(side ? fragment.pairs[3] : fragment.pairs[2]));
    const float four[] = {low.x * scale, low.y * scale, high.x * scale, high.y * scale};
    const int column = first_column + 4 * step;
    if (table.columns % 4 == 0 && column < end) {
      *reinterpret_cast<float4*>(out + column) = {four[0], four[1], four[2], four[3]};
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (table.columns % 4 != 0 && column + i < end) out[column + i] = four[i];
      squares = fmaf(four[i], four[i], squares);
    }
    if (step % (kSquaresPiece / 4) != kSquaresPiece / 4 - 1) continue;
    const int pieces = SquaresPieces(table.columns);
    const int piece = column / kSquaresPiece;
    if (p.squares && piece * kSquaresPiece < end)
      p.squares[static_cast<size_t>(row) * pieces + piece] = squares;
    squares = 0;
  }
}

constexpr int WarpsPerRow(const PackedMatrix& table) {
  return CeilDiv(table.columns, kLaneColumns * kWarpSize);
}

__global__ void __launch_bounds__(kThreads, 2)
    Lookup(const __grid_constant__ EmbedParams p, Stamp stamp) {
  StartNextKernel();
  StageCodebook(p.table);
  AwaitInputs(stamp);
  const int row_warps = WarpsPerRow(p.table);
  ForEachInWarps(p.tokens * row_warps, [&](int item) {
    const int row = item / row_warps;
    const int unit = (item % row_warps * kWarpSize + Lane()) / 4;
    if (unit >= p.table.units()) return;
    const TokenId named = p.rows[row].token;
    const TokenId token = named < 0 ? p.chosen[OutputOf(named)] : named;
    WithPackedFormat(p.table.format,
                     [&]<typename Packed>(Packed) { DecodeColumns<Packed>(p, row, token, unit); });
  });
}

}  // namespace

Launch Embed(const EmbedParams& params, const Hardware& hardware) {
  return Launch::Spread(Lookup, params, params.tokens * WarpsPerRow(params.table), hardware,
                        params.table.slab.codebook_bytes);
}

}  // namespace isofuse::cuda
