// The last product of a few tokens' experts, and their mixing (see experts.h).
//
// A block has a range of tiles for one token, and a warp one slot: it stages that slot's input and
// streams its expert's tiles. Each unit is a segment. Then a thread mixes one row of the results.
#include <utility>

#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/product_chains.cuh"
#include "backends/cuda/kernels/product_epilogue.cuh"
#include "backends/cuda/kernels/product_input.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kMaxUnits = 4;
constexpr int kMaxTiles = kThreads / kTileRows;

struct MixedParams {
  const float* x;
  const float* chosen;
  bool chosen_early;
  int tokens;
  int slots;
  PackedMatrix matrix;
  Mixing mixing;
  ProductSegments segments;
  int tiles_per_block;
  int blocks_per_token;
  int ring_slots;
  Courtesy courtesy;
};

// Followed by the rings and any codebook.
struct alignas(128) SharedHeader {
  WeightRing::Barriers rings[kWarps];
  float factors[kWarps][kMaxUnits];
  uint4 halves[kWarps][kMaxUnits][kWarpSize];
  float results[kWarps][kThreads];
};

__device__ void StageSlot(const MixedParams& p, int use, uint4 (&halves)[kMaxUnits][kWarpSize],
                          float (&factors)[kMaxUnits]) {
  const int depth = p.matrix.columns;
  const Segment first(p.segments, 0);
  Eight held[kMaxUnits];
#pragma unroll
  for (int unit = 0; unit < kMaxUnits; ++unit)
    held[unit] = Eight::LoadAligned(p.x + use * depth, first.LaneColumn(unit, depth), depth);
#pragma unroll
  for (int unit = 0; unit < kMaxUnits; ++unit) {
    const ExactScale scale = SegmentScale(held[unit].Peak());
    halves[unit][Lane()] = held[unit].Halves(scale.factor);
    if (Lane() == 0) factors[unit] = scale.inverse;
  }
  __syncwarp();
}

// One thread's row of the block's tiles.
class MixedRow {
 public:
  __device__ MixedRow(const MixedParams& p, int token, int first_tile, int end_tile)
      : p_(p), token_(token), row_(first_tile * kTileRows + threadIdx.x) {
    exists_ = row_ < min(end_tile * kTileRows, p.matrix.rows);
    residual_ = exists_ && p.mixing.residual ? p.mixing.residual[token * p.matrix.rows + row_] : 0;
#pragma unroll
    for (int slot = 0; slot < kWarps; ++slot)
      shares_[slot] = p.mixing.shares[token * p.slots + min(slot, p.slots - 1)];
  }

  __device__ void Finish(const float (&results)[kWarps][kThreads]) const {
    float sum = 0;
#pragma unroll
    for (int slot = 0; slot < kWarps; ++slot) {
      if (exists_ && slot < p_.slots) sum = fmaf(results[slot][threadIdx.x], shares_[slot], sum);
    }
    sum += residual_;
    StoreIf(exists_, p_.mixing.out + (token_ * p_.matrix.rows + row_), sum);
    const float squares = LaneSum<1, kSquaresPiece>(sum * sum);
    StoreIf(exists_ && row_ % kSquaresPiece == 0 && p_.mixing.squares,
            p_.mixing.squares + (token_ * p_.matrix.tiles() + row_ / kSquaresPiece), squares);
  }

 private:
  const MixedParams& p_;
  int token_;
  int row_;
  bool exists_;
  float residual_;
  float shares_[kWarps];
};

__global__ void __launch_bounds__(kThreads, 2)
    Mixed(const __grid_constant__ MixedParams p, Stamp stamp) {
  extern __shared__ __align__(128) std::byte shared[];
  auto& header = *reinterpret_cast<SharedHeader*>(shared);
  const PackedMatrix& matrix = p.matrix;
  if (p.chosen && !p.chosen_early) AwaitInputs(std::exchange(stamp, nullptr));
  const int token = blockIdx.x / p.blocks_per_token;
  if (token >= p.tokens) {
    StartNextKernel();
    return p.courtesy.Idle(stamp);
  }
  const int first_tile = blockIdx.x % p.blocks_per_token * p.tiles_per_block;
  const int end_tile = min(first_tile + p.tiles_per_block, matrix.tiles());

  const int slot = Warp();
  const int use = token * p.slots + min(slot, p.slots - 1);
  const int own_end = slot < p.slots ? end_tile : first_tile;
  const int expert =
      __shfl_sync(kAllLanes, p.chosen ? static_cast<int>(__ldcg(p.chosen + use)) : 0, 0);
  const int slabs = p.segments.units * matrix.slab.per_unit;
  WeightRing ring(shared + sizeof(SharedHeader) + slot * p.ring_slots * matrix.slab.bytes,
                  p.ring_slots, matrix.slab.bytes, header.rings[slot],
                  {.tile_bytes = static_cast<uint32_t>(matrix.tile_bytes()),
                   .slabs = slabs,
                   .segment_slabs = slabs,
                   .stint = Stint(first_tile, 1),
                   .end_tile = own_end},
                  Reuse::kNever);
  ring.Start(SlabsOf(matrix, expert), p.courtesy.pace);
  const auto affine_of = [&](int tile) {
    return PairAffine::Of(matrix, expert * matrix.tiles() + tile, tile < own_end);
  };
  PairAffine affine = affine_of(first_tile);
  ring.FillSlowly(p.courtesy.pace);
  StageCodebook(matrix);
  AwaitInputs(stamp);
  const MixedRow row(p, token, first_tile, end_tile);
  StageSlot(p, use, header.halves[slot], header.factors[slot]);
  StartNextKernel();

  InputStream<1> inputs(header.halves[slot][0], p.segments, 0);
#pragma unroll 1
  for (int tile = first_tile; tile < own_end; ++tile) {
    const PairAffine own = std::exchange(affine, affine_of(tile + 1));
    float2 total = {0, 0};
    WithPackedFormat(matrix.format, [&]<typename Packed>(Packed) {
#pragma unroll 1
      for (int unit = 0; unit < p.segments.units; ++unit) {
        Chains<1> chain;
        chain.Multiply<Packed>(ring, 1, 1, inputs, unit + 1 < p.segments.units ? unit + 1 : 0);
        const float factor = header.factors[slot][unit];
        total = {fmaf(chain.sums[0][0][0], factor, total.x),
                 fmaf(chain.sums[0][0][2], factor, total.y)};
      }
    });
    const float2 y = own(total);
    float* results = header.results[slot] + (tile - first_tile) * kTileRows + Lane() / 4;
    if (Lane() % 4 == 0) results[0] = y.x, results[kTilePairs] = y.y;
  }
  __syncthreads();
  row.Finish(header.results);
}

}  // namespace

std::optional<Launch> MixedExpertProduct(const ExpertParams& params, const Mixing& mixing,
                                         const Hardware& hardware) {
  const ProductInput& input = params.input;
  const PackedMatrix& matrix = params.part.matrix;
  const ProductSegments segments = SegmentsOf(input.depth);
  const int blocks = hardware.multiprocessors / params.tokens;
  if (params.slots > kWarps || params.uses_per_input != 1 || segments.units > kMaxUnits ||
      input.gain || !IsRegular(input) || matrix.tiles() > blocks * kMaxTiles) {
    return std::nullopt;
  }
  const int tiles = CeilDiv(matrix.tiles(), blocks);
  const int room =
      hardware.resident_shared_bytes - sizeof(SharedHeader) - matrix.slab.codebook_bytes;
  const int ring_slots =
      std::min({room / (kWarps * matrix.slab.bytes), tiles * segments.units * matrix.slab.per_unit,
                WeightRing::kMaxSlots});
  const Courtesy courtesy = {.pace = 1, .late = true, .idle_nanoseconds = 1000};
  return Launch::Resident(
      Mixed,
      MixedParams{input.x, params.chosen, params.chosen_early, params.tokens, params.slots, matrix,
                  mixing, segments, tiles, CeilDiv(matrix.tiles(), tiles), ring_slots,
                  courtesy.For(matrix, hardware)},
      hardware);
}

}  // namespace isofuse::cuda
