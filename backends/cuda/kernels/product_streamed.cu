// A product of up to 32 tokens, bound by how fast the weights can be read (see product.h).
//
// Each multiprocessor has one block and each block a range of tiles of one part. A warp owns one
// segment of the depth and goes through the block's tiles, kBatch at a time; when there are few
// segments, several groups of warps share the tiles out. After a round of tiles the warps meet, and
// each lane adds one pair of rows' segment sums from shared memory and finishes them.
#include <algorithm>

#include "backends/cuda/kernels/product_epilogue.cuh"
#include "backends/cuda/kernels/product_input.cuh"
#include "backends/cuda/kernels/product_shares.cuh"
#include "backends/cuda/kernels/weight_ring.cuh"

namespace isofuse::cuda {
namespace {

// Each (tile, token) takes eight lanes to finish.
constexpr int kFinishedPerPass = kThreads / kTilePairs;

struct StreamedParams {
  ProductParams product;
  ProductSegments segments;
  PartShares shares;
  int groups;
  int round_tiles;
  // Shared memory: the header, then each warp's inputs, the segment sums, the rings and any
  // codebook.
  int sums_offset;
  int rings_offset;
};

struct SharedHeader {
  WeightRing::Barriers rings[kWarps];
  float factors[kMaxStreamedTokens][kMaxProductSegments];
};

constexpr int kInputsOffset = sizeof(SharedHeader);
constexpr int kUnitInputBytes = kProductUnit * sizeof(half);

// kTokens is 1, 8, 16 or 32. A lone token fills all eight columns of the instruction.
template <int kTokens, int kBatch>
struct Chains {
  static constexpr int kColumns = CeilDiv(kTokens, 8);

  // `inputs` points at the lane's first B fragments.
  template <typename Packed>
  __device__ void Multiply(WeightRing& ring, int tiles, int units, const uint4* inputs) {
    constexpr int kStride = kTokens * 4;
#pragma unroll 1
    for (int slabs = units * (kUnitSteps / Packed::kSteps); slabs > 0; --slabs) {
      typename Packed::Decoder weights[kBatch];
      ring.Take<Packed>(weights, tiles);
#pragma unroll
      for (int step = 0; step < Packed::kSteps; step += 2, inputs += kStride)
        TwoSteps(weights, step, inputs);
    }
  }

  template <typename Decoder>
  __device__ __forceinline__ void TwoSteps(const Decoder (&weights)[kBatch], int step,
                                           const uint4* inputs) {
    uint4 b[kColumns];
#pragma unroll
    for (int n = 0; n < kColumns; ++n) b[n] = inputs[n * kWarpSize];
#pragma unroll
    for (int second = 0; second < 2; ++second) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Fragment a = weights[i](step + second);
#pragma unroll
        for (int n = 0; n < kColumns; ++n)
          Mma(a, second ? b[n].z : b[n].x, second ? b[n].w : b[n].y, sums[i][n]);
      }
    }
  }

  // Calls store(tile of the batch, token, {top, bottom}) for the lane's share.
  template <typename Store>
  __device__ void ForEachPair(int tiles, Store store) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int n = 0; n < kColumns; ++n) {
        const int token = n * 8 + Lane() % 4 * 2;
        const float(&sum)[4] = sums[i][n];
        if (i >= tiles || token >= kTokens) continue;
        store(i, token, float2{sum[0], sum[2]});
        if (kTokens > 1) store(i, token + 1, float2{sum[1], sum[3]});
      }
    }
  }

  float sums[kBatch][kColumns][4] = {};
};

// One lane's part in finishing item `index` of a round, which counts tokens within tiles.
template <int kTokens>
struct Finisher {
  __device__ Finisher(const ProductParams& product, const ProductPart& part, int round_tile,
                      int end_tile, int item)
      : index(item),
        token(min(item % kTokens, product.tokens - 1)),
        exists(round_tile + item / kTokens < end_tile),
        epilogue(part, EpilogueKind::Of(part), round_tile + item / kTokens, exists),
        operands(epilogue.LoadConstants(product.rows, token)) {}

  __device__ void LoadResidual() { epilogue.LoadResidual(token, operands); }

  __device__ void Finish(const SharedHeader& header, const float2* sums, int segments) const {
    if (!__any_sync(kAllLanes, exists)) return;
    float2 total = {0, 0};
#pragma unroll
    for (int segment = 0; segment < kMaxProductSegments; ++segment) {
      const bool wanted = exists && segment < segments;
      const float2 sum =
          wanted ? sums[(index * segments + segment) * kTilePairs + Lane() / 4] : float2{};
      const float factor = wanted ? header.factors[token][segment] : 0;
      total = {fmaf(sum.x, factor, total.x), fmaf(sum.y, factor, total.y)};
    }
    epilogue.Finish(token, token == index % kTokens, operands, total);
  }

  int index;
  int token;
  bool exists;
  PairEpilogue epilogue;
  PairEpilogue::Operands operands;
};

template <int kTokens, int kBatch>
__global__ void __launch_bounds__(kThreads, kTokens <= 8 ? 2 : 1)
    Streamed(const __grid_constant__ StreamedParams p, Stamp stamp) {
  extern __shared__ __align__(128) std::byte shared[];
  StartNextKernel();
  auto& header = *reinterpret_cast<SharedHeader*>(shared);
  const ProductParams& product = p.product;
  const int part_index = PartOfBlock(p.shares, product.part_count, blockIdx.x);
  const ProductPart& part = product.parts[part_index];
  const PartShare& share = p.shares[part_index];
  const PackedMatrix& matrix = part.matrix;
  const int first_tile = (blockIdx.x - share.first_block) * share.tiles_per_block;
  const int end_tile = min(first_tile + share.tiles_per_block, matrix.tiles());
  if (first_tile >= end_tile) return AwaitInputs(stamp);

  const int warp = Warp();
  const int segment_index = warp % p.segments.count;
  const int group = warp / p.segments.count;
  const Segment segment(p.segments, segment_index);
  const int batch_stride = p.groups * kBatch;
  int tile = group < p.groups ? first_tile + group * kBatch : end_tile;
  WeightRing ring(
      shared + p.rings_offset + warp * share.ring_slots * matrix.slab.bytes, share.ring_slots,
      matrix.slab.bytes, header.rings[warp],
      {.first = matrix.slabs + segment.first_unit * matrix.slab.per_unit * matrix.slab.bytes,
       .tile_bytes = static_cast<uint32_t>(matrix.tile_bytes()),
       .slabs = segment.units * matrix.slab.per_unit,
       .tile = tile,
       .end_tile = end_tile,
       .batch_tiles = kBatch,
       .batch_stride = batch_stride},
      Reuse::kNever);

  const auto finisher = [&](int round_tile, int pass) {
    return Finisher<kTokens>(product, part, round_tile, min(round_tile + p.round_tiles, end_tile),
                             pass * kFinishedPerPass + warp * 4 + Lane() % 4);
  };
  auto* sums = reinterpret_cast<float2*>(shared + p.sums_offset);

  // A finisher's operands come from device memory, which takes microseconds to answer while it is
  // busy with the weights. So each is made well before its turn.
  Finisher<kTokens> due = finisher(first_tile, 0);
  StageCodebook(matrix);
  const uint4* inputs;
  if constexpr (kTokens == 1) {
    auto* own = reinterpret_cast<uint4*>(shared + kInputsOffset +
                                         warp * p.segments.units_per_segment * kUnitInputBytes);
    const float factor =
        StageShortSegment(product.input, 0, segment, stamp,
                          [&](int unit, uint4 halves) { own[unit * kWarpSize + Lane()] = halves; });
    if (group == 0 && Lane() == 0) header.factors[0][segment_index] = factor;
    __syncwarp();
    inputs = own + Lane() % 4;
  } else {
    AwaitInputs(stamp);
    inputs = product.staged.halves + segment.first_unit * kTokens * kWarpSize + Lane();
    if (group == 0 && Lane() < kTokens) {
      CopyWordAsync(&header.factors[Lane()][segment_index],
                    product.staged.factors + segment_index * kTokens + Lane());
    }
  }

  for (int round_tile = first_tile; round_tile < end_tile; round_tile += p.round_tiles) {
    due.LoadResidual();
    const int round_end = min(round_tile + p.round_tiles, end_tile);
    WithPackedFormat(matrix.format, [&]<typename Packed>(Packed) {
#pragma unroll 1
      for (; tile < round_end; tile += batch_stride) {
        Chains<kTokens, kBatch> chains;
        chains.template Multiply<Packed>(ring, end_tile - tile, segment.units, inputs);
        chains.ForEachPair(end_tile - tile, [&](int member, int token, float2 sum) {
          const int item = (tile + member - round_tile) * kTokens + token;
          sums[(item * p.segments.count + segment_index) * kTilePairs + Lane() / 4] = sum;
        });
      }
    });
    if constexpr (kTokens > 1) AwaitLaneCopies();
    __syncthreads();
    const int passes =
        kTokens == 1 ? 1 : CeilDiv((round_end - round_tile) * kTokens, kFinishedPerPass);
#pragma unroll 1
    for (int pass = 1;; ++pass) {
      due.Finish(header, sums, p.segments.count);
      if (pass == passes) break;
      due = finisher(round_tile, pass);
      due.LoadResidual();
    }
    if (round_end == end_tile) return;
    __syncthreads();

    due = finisher(round_end, 0);
  }
}

// The rings get whatever shared memory the inputs and sums leave. Says whether a batch fits.
bool DivideSharedMemory(int bytes, int tokens, int batch, int most_tiles, StreamedParams& p) {
  const int in_step = p.groups * batch;
  p.round_tiles = std::min(RoundUp(most_tiles, in_step),
                           std::max(kFinishedPerPass / tokens / in_step, 1) * in_step);
  const int inputs_bytes =
      tokens == 1 ? kWarps * p.segments.units_per_segment * kUnitInputBytes : 0;
  const int sums_bytes = p.round_tiles * tokens * p.segments.count * kTilePairs * sizeof(float2);
  p.sums_offset = kInputsOffset + inputs_bytes;
  p.rings_offset = RoundUp(p.sums_offset + sums_bytes, 128);
  for (int i = 0; i < p.product.part_count; ++i) {
    const SlabShape& slab = p.product.parts[i].matrix.slab;
    const int slots =
        (bytes - p.rings_offset - slab.codebook_bytes) / (p.groups * p.segments.count * slab.bytes);
    p.shares[i].ring_slots = std::min(slots, WeightRing::kMaxSlots);
    if (p.shares[i].ring_slots < batch) return false;
  }
  return true;
}

}  // namespace

Launch StreamedProduct(const ProductParams& params, const Hardware& hardware) {
  StreamedParams p = {params, SegmentsOf(params.input.depth)};
  p.groups = kWarps / p.segments.count;
  ShareBlocks(
      params, hardware.multiprocessors, 1,
      [](const PackedMatrix& matrix) { return matrix.tile_bytes(); }, p.shares);
  int most_tiles = 0;
  for (const PartShare& share : p.shares) most_tiles = std::max(most_tiles, share.tiles_per_block);

  // Two tiles at a time hide the instruction's latency, and halve the traffic in staged inputs.
  const int tokens = std::max(params.staged.padded_tokens, 1);
  const auto divide = [&](int batch) {
    return DivideSharedMemory(hardware.resident_shared_bytes, tokens, batch, most_tiles, p);
  };
  const bool in_pairs = (tokens > 1 || most_tiles > p.groups) && divide(2);
  if (!in_pairs) divide(1);
  const auto kernel = tokens == 32   ? Streamed<32, 2>
                      : tokens == 16 ? Streamed<16, 2>
                      : tokens == 8  ? Streamed<8, 2>
                      : in_pairs     ? Streamed<1, 2>
                                     : Streamed<1, 1>;
  return Launch::Resident(kernel, p, hardware);
}

}  // namespace isofuse::cuda
