// Finishes a tiled product whose blocks shared out the segments. A warp takes eight tokens of a
// tile.
#include "backends/cuda/kernels/product_epilogue.cuh"

namespace isofuse::cuda {
namespace {

__global__ void __launch_bounds__(kThreads, 3)
    Finish(const __grid_constant__ ProductParams p, Stamp stamp) {
  StartNextKernel();
  const int segments = SegmentsOf(p.input.depth).count;
  const int columns = CeilDiv(p.tokens, 8);
  ForEachInWarps(p.TilesBefore(p.part_count) * columns, [&](int item) {
    const int first_token = item % columns * 8;
    int tile = item / columns;
    const ProductPart* part = p.parts;
    while (tile >= part->matrix.tiles()) tile -= part++->matrix.tiles();
    const PairEpilogue epilogue(*part, EpilogueKind::Of(*part), tile, true);
    AwaitInputs(item == 0 ? stamp : nullptr);
    float4 chains[kMaxProductSegments];
    float2 factors[kMaxProductSegments];
#pragma unroll
    for (int i = 0; i < kMaxProductSegments; ++i) {
      const int segment = min(i, segments - 1);
      chains[i] = p.split.sums[p.ChainIndex(item / columns, segment, first_token) + Lane()];
      factors[i] = reinterpret_cast<const float2*>(
          p.staged.factors + segment * p.staged.padded_tokens + first_token)[Lane() % 4];
    }
    float totals[1][4] = {};
#pragma unroll
    for (int i = 0; i < kMaxProductSegments; ++i) {
      if (i < segments)
        AddChain({chains[i].x, chains[i].y, chains[i].z, chains[i].w}, factors[i], totals[0]);
    }
    FinishTile(p, epilogue, first_token, totals);
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch FinishProduct(const ProductParams& params, const Hardware& hardware) {
  return Launch::Spread(
      Finish, params, params.TilesBefore(params.part_count) * CeilDiv(params.tokens, 8), hardware);
}

}  // namespace isofuse::cuda
