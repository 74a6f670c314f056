// A product of many tokens, bound by the tensor cores (see product.h).
//
// A block has up to 128 tokens and a range of tiles, which it multiplies 8 at a time. Each warp
// fetches its own tile's weights and decodes them into registers; the staged inputs come through a
// pipeline that all share. Both keep flowing while results are written. A warp walks the segments
// in turn: one set of accumulators holds the current chain, another the total.
#include <algorithm>
#include <limits>

#include "backends/cuda/kernels/product_epilogue.cuh"
#include "backends/cuda/kernels/product_input.cuh"
#include "backends/cuda/kernels/product_shares.cuh"
#include "backends/cuda/kernels/weight_ring.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kStageSteps = 2 * kWideSteps;
constexpr int kUnitStages = kUnitSteps / kStageSteps;

constexpr int StageBytes(int tokens) {
  return kStageSteps / kWideSteps * tokens * kWideColumnBytes;
}

struct TiledParams {
  ProductParams product;
  ProductSegments segments;
  PartShares shares;
  int stages;
};

// Followed by the stages, the rings and any codebook.
struct alignas(1024) SharedHeader {
  float factors[kMaxProductSegments][kMaxTileTokens];
  PipelineBarriers pipeline;
  WeightRing::Barriers rings[kWarps];
};

// While one group of four warps decodes, the tensor cores work for the other. Decoding ahead
// instead takes so many registers that the totals spill.
template <typename Packed, int kTokens>
__device__ void MultiplySegment(WeightRing& ring, auto& pipeline, const std::byte* stages,
                                int units, WideMma<kTokens>& chain) {
#pragma unroll 1
  for (int slab = 0; slab < units * (kUnitSteps / Packed::kSteps); ++slab) {
    typename Packed::Decoder weights[1];
    ring.Take<Packed>(weights);
#pragma unroll
    for (int first = 0; first < Packed::kSteps; first += kStageSteps) {
      const int stage = pipeline.Acquire();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int step = first + half * kWideSteps;
        Fragment a[kWideSteps];
#pragma unroll
        for (int i = 0; i < kWideSteps; ++i) a[i] = weights[0](step + i);
        chain.Multiply(a, stages + (2 * stage + half) * kTokens * kWideColumnBytes,
                       slab > 0 || step > 0);
      }
      pipeline.Release(stage);
    }
  }
}

// All loads come first, since none can be moved past a store that might alias it.
template <int kColumns>
__device__ __forceinline__ void FinishTile(const ProductParams& product,
                                           const PairEpilogue& epilogue, int first_token,
                                           const float (&totals)[kColumns][4]) {
  constexpr int kBunch = std::min(2 * kColumns, 16);
  const auto token_of = [&](int i) { return first_token + i / 2 * 8 + Lane() % 4 * 2 + i % 2; };
#pragma unroll
  for (int first = 0; first < 2 * kColumns; first += kBunch) {
    PairEpilogue::Operands operands[kBunch];
#pragma unroll
    for (int i = 0; i < kBunch; ++i) {
      const int token = min(token_of(first + i), product.tokens - 1);
      operands[i] = epilogue.LoadConstants(product.rows, token);
      epilogue.LoadResidual(token, operands[i]);
    }
#pragma unroll
    for (int i = first; i < first + kBunch; ++i) {
      epilogue.Finish(token_of(i), token_of(i) < product.tokens, operands[i - first],
                      {totals[i / 2][i % 2], totals[i / 2][2 + i % 2]});
    }
  }
}

// Keeps the compiler from hoisting what depends on `value` out of a loop, into registers that the
// loop cannot spare.
__device__ int Opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <int kTokens>
__global__ void __launch_bounds__(kThreads, 1)
    Tiled(const __grid_constant__ TiledParams p, Stamp stamp) {
  constexpr int kStageBytes = StageBytes(kTokens);
  extern __shared__ __align__(1024) std::byte shared[];
  StartNextKernel();
  auto& header = *reinterpret_cast<SharedHeader*>(shared);
  std::byte* stages = shared + sizeof(SharedHeader);
  const ProductParams& product = p.product;
  const int part_index = PartOfBlock(p.shares, product.part_count, blockIdx.y);
  const ProductPart& part = product.parts[part_index];
  const PartShare& share = p.shares[part_index];
  const PackedMatrix& matrix = part.matrix;
  const int first_token = blockIdx.x * kTokens;
  const int first_tile = (blockIdx.y - share.first_block) * share.tiles_per_block;
  const int end_tile = min(first_tile + share.tiles_per_block, RoundUp(matrix.tiles(), kWarps));

  const int warp = Warp();
  WeightRing ring(stages + p.stages * kStageBytes + warp * share.ring_slots * matrix.slab.bytes,
                  share.ring_slots, matrix.slab.bytes, header.rings[warp],
                  {.first = matrix.slabs,
                   .tile_bytes = static_cast<uint32_t>(matrix.tile_bytes()),
                   .slabs = p.segments.units * matrix.slab.per_unit,
                   .tile = first_tile + warp,
                   .end_tile = end_tile,
                   .batch_tiles = 1,
                   .batch_stride = kWarps},
                  Reuse::kLikely);
  const unsigned lap = p.segments.units * kUnitStages;
  const uint4* inputs =
      product.staged.halves + static_cast<size_t>(blockIdx.x * lap) * (kStageBytes / 16);
  Pipeline pipeline(header.pipeline, p.stages, lap * ((end_tile - first_tile) / kWarps), 1,
                    [&, lap_start = 0u](unsigned item, int stage, Barrier& full) mutable {
                      while (item - lap_start >= lap) lap_start += lap;
                      CopyAsync(stages + stage * kStageBytes,
                                inputs + (item - lap_start) * (kStageBytes / 16), kStageBytes,
                                full);
                    });
  StageCodebook(matrix);
  AwaitInputs(stamp);
  pipeline.Start();
  if (warp < p.segments.count && Lane() < kTokens / 4) {
    const float* factors =
        product.staged.factors + warp * product.staged.padded_tokens + first_token;
    reinterpret_cast<float4*>(header.factors[warp])[Lane()] =
        reinterpret_cast<const float4*>(factors)[Lane()];
  }
  __syncthreads();

#pragma unroll 1
  for (int tile = first_tile + warp; tile < end_tile; tile += kWarps) {
    float totals[kTokens / 8][4] = {};
    WithPackedFormat(matrix.format, [&]<typename Packed>(Packed) {
      WideMma<kTokens> chain = {};
#pragma unroll 1
      for (int index = 0; index < p.segments.count; ++index) {
        MultiplySegment<Packed>(ring, pipeline, stages, Segment(p.segments, index).units, chain);
#pragma unroll
        for (int n = 0; n < kTokens / 8; ++n) {
          const float2 factor =
              reinterpret_cast<const float2*>(header.factors[index])[n * 4 + Lane() % 4];
#pragma unroll
          for (int i = 0; i < 4; ++i)
            totals[n][i] = fmaf(chain.sums[n][i], i % 2 ? factor.y : factor.x, totals[n][i]);
        }
      }
    });
    EpilogueKind::Of(part).Specialise([&](EpilogueKind kind) {
      FinishTile(product, PairEpilogue(part, kind, tile, tile < matrix.tiles()),
                 Opaque(first_token), totals);
    });
  }
}

// Neighbouring blocks have the same weights, which therefore leave memory only once.
dim3 ShareGrid(const ProductParams& params, int tile_tokens, const Hardware& hardware,
               PartShares& shares) {
  const int columns = CeilDiv(params.tokens, tile_tokens);
  const auto same_cost = [](const PackedMatrix&) { return 1; };
  return dim3(columns,
              ShareBlocks(params, hardware.multiprocessors / columns, kWarps, same_cost, shares));
}

}  // namespace

int ChooseTileTokens(const ProductParams& params, const Hardware& hardware) {
  // Decoding a tile takes about as long as multiplying it by this many tokens.
  constexpr int kDecodingTokens = 40;
  int best = 0;
  int least_time = std::numeric_limits<int>::max();
  for (const int tokens : {128, 64, 32}) {
    if ((kMinStages + 2) * StageBytes(tokens) > hardware.max_shared_bytes) continue;
    PartShares shares = {};
    const dim3 grid = ShareGrid(params, tokens, hardware, shares);
    const int tiles = std::ranges::max(shares, {}, &PartShare::tiles_per_block).tiles_per_block;
    const int time = CeilDiv<int>(grid.x * grid.y, hardware.multiprocessors) * tiles *
                     (tokens + kDecodingTokens);
    if (time < least_time) least_time = time, best = tokens;
  }
  return best;
}

Launch TiledProduct(const ProductParams& params, const Hardware& hardware) {
  TiledParams p = {params, SegmentsOf(params.input.depth)};
  const int tokens = params.staged.tile_tokens;
  const dim3 grid = ShareGrid(params, tokens, hardware, p.shares);
  const int stage_bytes = StageBytes(tokens);
  const int available = hardware.max_shared_bytes - static_cast<int>(sizeof(SharedHeader));
  p.stages = std::clamp(available * 3 / 5 / stage_bytes, kMinStages, kMaxStages);
  for (int i = 0; i < params.part_count; ++i) {
    const SlabShape& slab = params.parts[i].matrix.slab;
    const int slots =
        (available - p.stages * stage_bytes - slab.codebook_bytes) / (kWarps * slab.bytes);
    p.shares[i].ring_slots = std::min(slots, WeightRing::kMaxSlots);
  }
  return {tokens == 128  ? Tiled<128>
          : tokens == 64 ? Tiled<64>
                         : Tiled<32>,
          p, grid, kThreads, hardware.max_shared_bytes};
}

}  // namespace isofuse::cuda
