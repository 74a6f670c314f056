// A product of many tokens, bound by the tensor cores (see product.h).
//
// A block has up to 128 tokens and a range of tiles, which it multiplies 8 at a time. Each warp
// fetches its own tile's weights and decodes them into registers; the staged inputs come through a
// pipeline that all share. Both keep flowing while results are written. A warp walks the segments
// in turn: one set of accumulators holds the current chain, another the total.
//
// When the tiles are too few for all multiprocessors, blocks share out the segments as well. They
// store their chains, and product_finish.cu adds them up.
//
// With experts, a block's tokens are a group of uses, and its matrix is their expert's.
#include <algorithm>
#include <limits>

#include "backends/cuda/kernels/experts.h"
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

// Groups are narrow only where most experts have just one.
constexpr Reuse ReuseOfWeights(int tokens, bool experts) {
  return experts && tokens == 32 ? Reuse::kNever : Reuse::kLikely;
}

struct TiledParams {
  ProductParams product;
  ProductSegments segments;
  PartShares shares;
  int stages;
  int block_segments;
  const UseGroup* groups;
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
    ring.Refill(ring.Read<Packed>(weights));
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

template <int kColumns>
__device__ __forceinline__ void StoreChain(bool wanted, float4* to,
                                           const float (&chain)[kColumns][4]) {
  if (!wanted) return;
#pragma unroll
  for (int n = 0; n < kColumns; ++n)
    StoreInL2(to + n * kWarpSize + Lane(), {chain[n][0], chain[n][1], chain[n][2], chain[n][3]});
}

template <int kColumns>
__device__ __forceinline__ void AddChains(const float (&chain)[kColumns][4], const float* factors,
                                          float (&totals)[kColumns][4]) {
  const auto* own = reinterpret_cast<const float2*>(factors) + Lane() % 4;
#pragma unroll
  for (int n = 0; n < kColumns; ++n) AddChain(chain[n], own[n * 4], totals[n]);
}

template <int kColumns>
__device__ __forceinline__ void FinishUses(const UseGroup& group, const PairEpilogue& epilogue,
                                           const float (&totals)[kColumns][4]) {
  const auto column_of = [&](int i) { return i / 2 * 8 + Lane() % 4 * 2 + i % 2; };
  const int count = group.count;
  int uses[2 * kColumns];
#pragma unroll
  for (int i = 0; i < 2 * kColumns; ++i) uses[i] = group.uses[min(column_of(i), count - 1)];
#pragma unroll
  for (int i = 0; i < 2 * kColumns; ++i) {
    if (i / 2 * 8 >= count) break;
    epilogue.Finish(uses[i], column_of(i) < count, {},
                    {totals[i / 2][i % 2], totals[i / 2][2 + i % 2]});
  }
}

// A block's segments, and their units.
template <bool kMaySplit>
struct DepthShare {
  __device__ explicit DepthShare(const TiledParams& p)
      : end_segment(p.segments.count), units(p.segments.units) {
    if constexpr (kMaySplit) {
      first_segment = blockIdx.z * p.block_segments;
      end_segment = min(first_segment + p.block_segments, end_segment);
      first_unit = first_segment * p.segments.units_per_segment;
      units = min(end_segment * p.segments.units_per_segment, units) - first_unit;
    }
  }

  int first_segment = 0;
  int end_segment;
  int first_unit = 0;
  int units;
};

// Each warp fetches one segment's.
template <int kTokens>
__device__ void FetchFactors(const TiledParams& p, int warp, int first_token,
                             SharedHeader& header) {
  const StagedInput& staged = p.product.staged;
  if (warp < p.segments.count && Lane() < kTokens / 4) {
    const float* factors = staged.factors + warp * staged.padded_tokens + first_token;
    reinterpret_cast<float4*>(header.factors[warp])[Lane()] =
        reinterpret_cast<const float4*>(factors)[Lane()];
  }
}

// Calls keep(segment, chain) for each of the block's segments of one tile.
template <int kTokens>
__device__ __forceinline__ void MultiplyDepth(const Format& format, const ProductSegments& segments,
                                              const auto& depth, WeightRing& ring, auto& pipeline,
                                              const std::byte* stages, auto keep) {
  WithPackedFormat(format, [&]<typename Packed>(Packed) {
    WideMma<kTokens> chain = {};
#pragma unroll 1
    for (int index = depth.first_segment; index < depth.end_segment; ++index) {
      MultiplySegment<Packed>(ring, pipeline, stages, Segment(segments, index).units, chain);
      keep(index, chain.sums);
    }
  });
}

template <int kTokens, bool kExperts = false>
__global__ void __launch_bounds__(kThreads, kTokens < kMaxTileTokens ? 2 : 1)
    Tiled(const __grid_constant__ TiledParams p, Stamp stamp) {
  constexpr int kStageBytes = StageBytes(kTokens);
  extern __shared__ __align__(1024) std::byte shared[];
  if constexpr (kExperts) AwaitInputs(stamp);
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

  int expert = 0;
  int used_bytes = 0;  // Of each half of a stage.
  if constexpr (kExperts) {
    used_bytes = __shfl_sync(kAllLanes, p.groups[blockIdx.x].count, 0) * kWideColumnBytes;
    if (used_bytes == 0) return;
    expert = __shfl_sync(kAllLanes, p.groups[blockIdx.x].expert, 0);
  }

  // The widest tiles have no uniform registers to spare for a split, and groups are many anyway.
  constexpr bool kMaySplit = !kExperts && kTokens < kMaxTileTokens;
  const DepthShare<kMaySplit> depth(p);

  const int warp = Warp();
  WeightRing ring(stages + p.stages * kStageBytes + warp * share.ring_slots * matrix.slab.bytes,
                  share.ring_slots, matrix.slab.bytes, header.rings[warp],
                  {.tile_bytes = static_cast<uint32_t>(matrix.tile_bytes()),
                   .slabs = depth.units * matrix.slab.per_unit,
                   .segment_slabs = depth.units * matrix.slab.per_unit,
                   .stint = Stint(first_tile + warp, kWarps),
                   .end_tile = end_tile},
                  ReuseOfWeights(kTokens, kExperts));
  ring.Start((kExperts ? SlabsOf(matrix, expert) : matrix.slabs) +
             depth.first_unit * matrix.slab.per_unit * matrix.slab.bytes);
  const unsigned lap = depth.units * kUnitStages;
  const uint4* inputs =
      product.staged.halves +
      (size_t{blockIdx.x} * p.segments.units + depth.first_unit) * (kUnitStages * kStageBytes / 16);
  const auto fill = [&, lap_start = 0u](unsigned item, int stage, Barrier& full) mutable {
    while (item - lap_start >= lap) lap_start += lap;
    std::byte* to = stages + stage * kStageBytes;
    const uint4* from = inputs + (item - lap_start) * (kStageBytes / 16);
    CopyAsync(to, from, kExperts ? used_bytes : kStageBytes, full);
    if (kExperts) CopyAsync(to + kStageBytes / 2, from + kStageBytes / 32, used_bytes, full);
  };
  Pipeline pipeline(header.pipeline, p.stages, lap * ((end_tile - first_tile) / kWarps),
                    kExperts ? 2 : 1, fill);
  StageCodebook(matrix);
  if constexpr (!kExperts) AwaitInputs(stamp);
  pipeline.Start();
  FetchFactors<kTokens>(p, warp, first_token, header);
  __syncthreads();

#pragma unroll 1
  for (int tile = first_tile + warp; tile < end_tile; tile += kWarps) {
    float totals[kTokens / 8][4] = {};
    const bool exists = tile < matrix.tiles();
    if (exists) PairAffine::Prefetch(matrix, expert * matrix.tiles() + tile);
    const bool split = kMaySplit && product.split.ways > 1;
    const int chain_stride = product.ChainIndex(0, 1, 0);
    const unsigned chains =
        product.ChainIndex(product.TilesBefore(part_index) + tile, 0, first_token);
    MultiplyDepth<kTokens>(
        matrix.format, p.segments, depth, ring, pipeline, stages,
        [&](int index, const auto& chain) {
          if (!split) return AddChains(chain, header.factors[index], totals);
          StoreChain(exists, product.split.sums + (chains + index * chain_stride), chain);
        });
    if constexpr (kExperts) {
      const EpilogueKind kind = {.gated = matrix.pair_stride == 0,
                                 .partnered = part.partner.exists()};
      FinishUses(p.groups[blockIdx.x],
                 PairEpilogue(part, kind, tile, exists, expert * matrix.tiles()), totals);
    } else if (!split) {
      EpilogueKind::Of(part).Specialise([&](EpilogueKind kind) {
        FinishTile(product, PairEpilogue(part, kind, tile, exists), Opaque(first_token), totals);
      });
    }
  }
}

// Narrow tiles leave the tensor cores idle while they decode, so two blocks share a multiprocessor.
int BlocksAtOnce(int tile_tokens, const Hardware& hardware) {
  return hardware.has_two_places() && tile_tokens < kMaxTileTokens ? 2 : 1;
}

int SharedBytes(int tile_tokens, const Hardware& hardware) {
  return BlocksAtOnce(tile_tokens, hardware) == 2 ? hardware.resident_shared_bytes
                                                  : hardware.max_shared_bytes;
}

int SameCost(const PackedMatrix& /*matrix*/) { return 1; }

int SegmentsPerBlock(const ProductParams& params) {
  return CeilDiv(SegmentsOf(params.input.depth).count, params.split.ways);
}

// Neighbouring blocks have the same weights, which therefore leave memory only once.
dim3 ShareGrid(const ProductParams& params, const Hardware& hardware, PartShares& shares) {
  const int columns = CeilDiv(params.tokens, params.staged.tile_tokens);
  const int ways = CeilDiv(SegmentsOf(params.input.depth).count, SegmentsPerBlock(params));
  const int ranges = BlocksAtOnce(params.staged.tile_tokens, hardware) * hardware.multiprocessors /
                     (columns * ways);
  return dim3(columns, ShareBlocks(params, ranges, kWarps, SameCost, shares), ways);
}

// In the time that a block takes to multiply a unit by one more token.
size_t TimeOf(const ProductParams& params, const Hardware& hardware) {
  // Fitted on the H100.
  constexpr int kDecoding = 130;
  constexpr int kDecodingForTwoBlocks = 150;
  constexpr int kFinishing = 400;
  constexpr int kCaching = 4;            // For each token, whose stores are scattered.
  constexpr int kChainBytes = 24 << 10;  // That are stored and read back in that time.
  PartShares shares = {};
  const dim3 grid = ShareGrid(params, hardware, shares);
  const int tiles = std::ranges::max(shares, {}, &PartShare::tiles_per_block).tiles_per_block;
  const ProductSegments segments = SegmentsOf(params.input.depth);
  const int units = std::min(SegmentsPerBlock(params) * segments.units_per_segment, segments.units);
  const int width = params.staged.tile_tokens;
  const int blocks = CeilDiv<int>(grid.x * grid.y * grid.z, hardware.multiprocessors);
  const int pairs = BlocksAtOnce(width, hardware) == 2 ? blocks / 2 : 0;
  const size_t unit_time =
      pairs * (2 * width + kDecodingForTwoBlocks) + (blocks - 2 * pairs) * (width + kDecoding);
  const size_t time = tiles / kWarps * units * unit_time;
  if (grid.z > 1) return time + kFinishing + params.split_bytes() / kChainBytes;
  const auto cached = [](const ProductPart& part) { return part.cache.heads > 0; };
  return time + (std::ranges::any_of(params.parts, cached) ? tiles / kWarps * width * kCaching : 0);
}

void DivideSharedMemory(const Hardware& hardware, TiledParams& p) {
  const int stage_bytes = StageBytes(p.product.staged.tile_tokens);
  const int available =
      SharedBytes(p.product.staged.tile_tokens, hardware) - static_cast<int>(sizeof(SharedHeader));
  p.stages = std::clamp(available * (p.product.staged.tile_tokens == 32 ? 2 : 3) / 5 / stage_bytes,
                        kMinStages, kMaxStages);
  for (int i = 0; i < p.product.part_count; ++i) {
    const SlabShape& slab = p.product.parts[i].matrix.slab;
    const int slots =
        (available - p.stages * stage_bytes - slab.codebook_bytes) / (kWarps * slab.bytes);
    p.shares[i].ring_slots = std::min(slots, WeightRing::kMaxSlots);
  }
}

}  // namespace

size_t MaxSplitBytes(const Hardware& hardware) {
  return hardware.multiprocessors * (size_t{256} << 10);
}

void ChooseTiles(ProductParams& params, const Hardware& hardware) {
  ProductParams tried = params;
  size_t least_time = std::numeric_limits<size_t>::max();
  for (const int tokens : {128, 64, 32}) {
    if ((kMinStages + 2) * StageBytes(tokens) > hardware.max_shared_bytes) continue;
    tried.staged = {RoundUp(params.tokens, kMaxTileTokens), tokens};
    // The chains of more tokens cost more than the idle multiprocessors do.
    const bool may_split = tokens < kMaxTileTokens && params.tokens <= kMaxTileTokens;
    for (int ways = 1; ways <= SegmentsOf(params.input.depth).count; ways *= 2) {
      tried.split = {ways};
      if (ways > 1 && (!may_split || tried.split_bytes() > MaxSplitBytes(hardware))) break;
      const size_t time = TimeOf(tried, hardware);
      if (time < least_time) least_time = time, params = tried;
    }
  }
}

Launch TiledProduct(const ProductParams& params, const Hardware& hardware) {
  TiledParams p = {.product = params,
                   .segments = SegmentsOf(params.input.depth),
                   .block_segments = SegmentsPerBlock(params)};
  const int tokens = params.staged.tile_tokens;
  const dim3 grid = ShareGrid(params, hardware, p.shares);
  DivideSharedMemory(hardware, p);
  return {tokens == 128  ? Tiled<128>
          : tokens == 64 ? Tiled<64>
                         : Tiled<32>,
          p, grid, kThreads, SharedBytes(tokens, hardware)};
}

Launch GroupedExpertProduct(const ExpertParams& params, const Hardware& hardware) {
  // How many groups there are is known only on the device. Several blocks for each multiprocessor
  // even that out, and the more so the more the groups differ.
  const int waves = params.uses() <= 8 * params.experts ? 4 : 8;
  TiledParams p = {.product = {.input = params.input,
                               .staged = params.staged,
                               .part_count = 1,
                               .parts = {params.part}},
                   .segments = SegmentsOf(params.part.matrix.columns),
                   .groups = params.groups};
  const int ranges = CeilDiv(waves * hardware.multiprocessors, params.max_groups());
  const dim3 grid(params.max_groups(), ShareBlocks(p.product, ranges, kWarps, SameCost, p.shares));
  DivideSharedMemory(hardware, p);
  return {params.group_size() == 64 ? Tiled<64, true> : Tiled<32, true>, p, grid, kThreads,
          SharedBytes(params.group_size(), hardware)};
}

}  // namespace isofuse::cuda
