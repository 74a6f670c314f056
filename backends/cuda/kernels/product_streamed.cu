// A product of up to 16 tokens, bound by how fast the weights can be read (see product.h).
//
// Each block has a range of tiles of one part, or of one use of an expert. Its warps take stints in
// turn: one segment of kBatch tiles. After a round of tiles they meet, and each lane adds one pair
// of rows' segment sums from shared memory and finishes them.
#include <algorithm>

#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/product_chains.cuh"
#include "backends/cuda/kernels/product_epilogue.cuh"
#include "backends/cuda/kernels/product_input.cuh"
#include "backends/cuda/kernels/product_shares.cuh"
#include "backends/cuda/kernels/routing.cuh"

namespace isofuse::cuda {
namespace {

// Each (tile, token) takes eight lanes to finish.
constexpr int kFinishedPerPass = kThreads / kTilePairs;

constexpr int PassesFor(int tiles, int tokens) {
  return tokens == 1 ? 1 : CeilDiv(tiles * tokens, kFinishedPerPass);
}

struct StreamedParams {
  ProductParams product;
  ProductSegments segments;
  SmallDivisor segment_count = {1};
  PartShares shares;
  int round_tiles;
  Courtesy courtesy;
  // With experts, the product has one token and one part for each use.
  const float* chosen;
  RouteParams route;
  bool chosen_early;
  int uses;
  int uses_per_input;
  int blocks_per_use;
  // Shared memory: the header, then a lone token's inputs, the segment sums, the rings and any
  // codebook.
  int sums_offset;
  int rings_offset;
};

struct SharedHeader {
  WeightRing::Barriers rings[kWarps];
  float factors[kMaxStreamedTokens][kMaxProductSegments];
};

constexpr int kInputsOffset = sizeof(SharedHeader);

// One lane's part in finishing item `index` of a round, which counts tokens within tiles.
template <int kTokens>
struct Finisher {
  __device__ Finisher(const ProductParams& product, const ProductPart& part, int round_tile,
                      int end_tile, int item, int use, int tiles_before)
      : index(item),
        token(min(item % kTokens, product.tokens - 1)),
        row(use + token),
        exists(round_tile + item / kTokens < end_tile),
        epilogue(part, EpilogueKind::Of(part), round_tile + item / kTokens, exists, tiles_before),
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
    epilogue.Finish(row, token == index % kTokens, operands, total);
  }

  int index;
  int token;
  int row;
  bool exists;
  PairEpilogue epilogue;
  PairEpilogue::Operands operands;
};

// A lone token is staged here, from that row of the input, and its factors go to the header.
template <int kTokens>
__device__ __forceinline__ const uint4* AwaitHalves(const StreamedParams& p, int row,
                                                    const PartShare& share, Stamp stamp,
                                                    std::byte* shared) {
  if constexpr (kTokens > 1) {
    AwaitInputs(stamp);
    return p.product.staged.halves;
  } else {
    auto& factors = reinterpret_cast<SharedHeader*>(shared)->factors;
    const int warp = Warp();
    auto* halves = reinterpret_cast<uint4*>(shared + kInputsOffset);
    if (warp < p.segments.count) {
      const Segment segment(p.segments, warp);
      const float factor =
          StageSegment(p.product.input, row, segment, stamp, [&](int unit, uint4 eight) {
            halves[(segment.first_unit + unit) * kWarpSize + Lane()] = eight;
          });
      if (Lane() == 0) factors[0][warp] = factor;
    } else {
      AwaitInputs(stamp);
    }
    const bool reads_only_own_segment = p.segments.count == kWarps || share.tiles_per_block == 1;
    reads_only_own_segment ? __syncwarp() : __syncthreads();
    return halves;
  }
}

// Leaves the sums of the warp's stints in a round.
template <typename Packed, int kTokens>
__device__ __forceinline__ void MultiplyRound(const ProductSegments& segments, int round_tile,
                                              int round_end, int end_tile, Stint& stint,
                                              WeightRing& ring, InputStream<kTokens>& inputs,
                                              float2* sums) {
#pragma unroll 1
  while (stint.tile < round_end) {
    const Stint own = stint;
    stint.Advance();
    Chains<kTokens> chains;
    chains.template Multiply<Packed>(ring, end_tile - own.tile,
                                     Segment(segments, own.segment).units, inputs, stint.segment);
    chains.ForEachPair(end_tile - own.tile, [&](int member, int token, float2 sum) {
      const int item = (own.tile + member - round_tile) * kTokens + token;
      sums[(item * segments.count + own.segment) * kTilePairs + Lane() / 4] = sum;
    });
  }
}

// `due` is the finisher of the first pass, and finisher_of(pass) makes the others.
template <int kTokens>
__device__ __forceinline__ void FinishRound(const SharedHeader& header, const float2* sums,
                                            int segments, int tiles, Finisher<kTokens>& due,
                                            auto finisher_of) {
  const int passes = PassesFor(tiles, kTokens);
#pragma unroll 1
  for (int pass = 1;; ++pass) {
    due.Finish(header, sums, segments);
    if (pass == passes) return;
    due = finisher_of(pass);
    due.LoadResidual();
  }
}

constexpr int kHeldLogits = kMaxExpertsInProduct / kWarpSize;

// The shuffle makes it uniform.
template <bool kExperts>
__device__ int ExpertOf(const StreamedParams& p, int use) {
  if (!kExperts) return 0;
  const int slots = p.route.slots;
  const int expert = p.route.logits ? ExpertInSlot<kHeldLogits>(p.route, use / slots, use % slots)
                                    : static_cast<int>(__ldcg(p.chosen + use));
  return __shfl_sync(kAllLanes, expert, 0);
}

// For the last block. The next kernel reads the choice as soon as it starts.
__device__ void PublishChoice(const StreamedParams& p) {
  AwaitInputs(nullptr);
#pragma unroll 1
  for (int token = Warp(); token < p.route.tokens; token += kWarps)
    RouteToken<kHeldLogits>(p.route, token);
  __threadfence();
  __syncthreads();
}

template <int kTokens, bool kExperts = false>
__global__ void __launch_bounds__(kThreads, kTokens <= 8 ? 2 : 1)
    Streamed(const __grid_constant__ StreamedParams p, Stamp stamp) {
  constexpr int kBatch = BatchOf(kTokens);
  extern __shared__ __align__(128) std::byte shared[];
  auto& header = *reinterpret_cast<SharedHeader*>(shared);
  const ProductParams& product = p.product;
  const Courtesy& courtesy = p.courtesy;
  if (kTokens == 1 && product.input.gain)
    PrefetchLine(product.input.gain + min(threadIdx.x * kWarpSize, product.input.depth - 1));
  if (kExperts && p.route.logits && blockIdx.x == gridDim.x - 1) PublishChoice(p);
  if (!courtesy.late) StartNextKernel();
  const int use = kExperts ? blockIdx.x / p.blocks_per_use : 0;
  const int block = blockIdx.x - use * p.blocks_per_use;
  const int part_index = PartOfBlock(p.shares, product.part_count, block);
  const ProductPart& part = product.parts[part_index];
  const PartShare& share = p.shares[part_index];
  const PackedMatrix& matrix = part.matrix;
  const int first_tile = (block - share.first_block) * share.tiles_per_block;
  const int end_tile = min(first_tile + share.tiles_per_block, matrix.tiles());
  if (first_tile >= end_tile || (kExperts && use >= p.uses)) {
    StartNextKernel();
    return courtesy.Idle(stamp);
  }

  const int warp = Warp();
  Stint stint(first_tile, kBatch, p.segment_count);
  WeightRing ring(shared + p.rings_offset + warp * share.ring_slots * matrix.slab.bytes,
                  share.ring_slots, matrix.slab.bytes, header.rings[warp],
                  {.tile_bytes = static_cast<uint32_t>(matrix.tile_bytes()),
                   .slabs = p.segments.units * matrix.slab.per_unit,
                   .segment_slabs = p.segments.units_per_segment * matrix.slab.per_unit,
                   .stint = stint,
                   .end_tile = end_tile},
                  Reuse::kNever);
  const int row = kExperts ? use / p.uses_per_input : 0;
  const bool awaits_choice = kExperts && !p.chosen_early;
  if (awaits_choice) {
    AwaitInputs(stamp);
    // Later, the inputs would queue behind the weights.
    PrefetchInput(product.input, row);
  }
  const int expert = ExpertOf<kExperts>(p, use);
  ring.Start(kExperts ? SlabsOf(matrix, expert) : matrix.slabs, courtesy.pace);

  const auto finisher = [&](int round_tile, int pass) {
    return Finisher<kTokens>(product, part, round_tile, min(round_tile + p.round_tiles, end_tile),
                             pass * kFinishedPerPass + warp * 4 + Lane() % 4, use,
                             expert * matrix.tiles());
  };
  auto* sums = reinterpret_cast<float2*>(shared + p.sums_offset);

  // A finisher's operands come from device memory, which takes microseconds to answer while it is
  // busy with the weights. So each is made well before its turn.
  Finisher<kTokens> due = finisher(first_tile, 0);
  if (!awaits_choice) ring.FillSlowly(courtesy.pace);
  StageCodebook(matrix);
  InputStream<kTokens> inputs(
      AwaitHalves<kTokens>(p, row, share, awaits_choice ? nullptr : stamp, shared), p.segments,
      stint.segment);
  // It is not needed before the first round ends.
  const int own_factor = min(warp, p.segments.count - 1) * kTokens + Lane() % kTokens;
  const float factor = kTokens > 1 ? __ldcg(product.staged.factors + own_factor) : 0;
  if (awaits_choice) ring.FillAtOnce(courtesy.pace);
  StartNextKernel();

  for (int round_tile = first_tile; round_tile < end_tile; round_tile += p.round_tiles) {
    due.LoadResidual();
    const int round_end = min(round_tile + p.round_tiles, end_tile);
    WithPackedFormat(matrix.format, [&]<typename Packed>(Packed) {
      MultiplyRound<Packed>(p.segments, round_tile, round_end, end_tile, stint, ring, inputs, sums);
    });
    if (kTokens > 1 && Lane() < kTokens) header.factors[Lane()][warp] = factor;
    __syncthreads();
    FinishRound(header, sums, p.segments.count, round_end - round_tile, due,
                [&](int pass) { return finisher(round_tile, pass); });
    if (round_end == end_tile) return;
    __syncthreads();

    due = finisher(round_end, 0);
  }
}

// The rings get whatever shared memory the inputs and sums leave.
void DivideSharedMemory(int bytes, int tokens, StreamedParams& p) {
  const int batch = BatchOf(tokens);
  const int most_tiles =
      std::ranges::max(p.shares, {}, &PartShare::tiles_per_block).tiles_per_block;
  const int busy_tiles = kWarps / p.segments.count * batch;
  // Longer rounds mean fewer meetings, where there is room for their sums.
  const bool roomy = tokens <= 8 && bytes > Hardware::kLeastSharedBytes + (10 << 10);
  const int wanted_tiles = std::max(kFinishedPerPass / tokens, roomy ? 8 : 1);
  p.round_tiles =
      std::min(RoundUp(most_tiles, batch), std::max(wanted_tiles / busy_tiles, 1) * busy_tiles);
  const int inputs_bytes = tokens == 1 ? StagedInput{1}.halves_bytes(p.product.input.depth) : 0;
  const int sums_bytes = p.round_tiles * tokens * p.segments.count * kTilePairs * sizeof(float2);
  p.sums_offset = kInputsOffset + inputs_bytes;
  p.rings_offset = RoundUp(p.sums_offset + sums_bytes, 128);
  for (int i = 0; i < p.product.part_count; ++i) {
    const SlabShape& slab = p.product.parts[i].matrix.slab;
    const int slots = (bytes - p.rings_offset - slab.codebook_bytes) / (kWarps * slab.bytes);
    // Even a slot that stays empty takes time to set up.
    const int stints =
        CeilDiv(CeilDiv(p.shares[i].tiles_per_block, batch) * p.segments.count, kWarps);
    const int slabs = stints * batch * p.segments.units_per_segment * slab.per_unit;
    p.shares[i].ring_slots = std::min({slots, slabs, WeightRing::kMaxSlots});
  }
}

// Found on the H100.
Courtesy CourtesyOf(const StreamedParams& p, int tokens) {
  // This one must be late: the next product of these experts reads the choice as soon as it starts.
  // It would also take half the bandwidth.
  if (p.route.logits || (p.chosen && !p.chosen_early))
    return {.pace = 2, .late = true, .idle_nanoseconds = 3500};
  if (p.chosen) return {.pace = 1, .idle_nanoseconds = 1000};
  // Several tokens' products start late themselves, since staging takes the place before them.
  if (tokens > 1) return {.pace = 2, .late = true, .idle_nanoseconds = 2500};
  return {.pace = 1};
}

Launch Stream(StreamedParams p, int places, const Hardware& hardware) {
  const int publishers = p.route.logits ? 1 : 0;
  p.segments = SegmentsOf(p.product.input.depth);
  p.segment_count = {p.segments.count};
  p.blocks_per_use = ShareBlocks(
      p.product, (places * hardware.multiprocessors - publishers) / p.uses, 1,
      [](const PackedMatrix& matrix) { return matrix.tile_bytes(); }, p.shares);
  const int tokens = std::max(p.product.staged.padded_tokens, 1);
  DivideSharedMemory(hardware.resident_shared_bytes, tokens, p);
  p.courtesy = CourtesyOf(p, tokens).For(p.product.parts[0].matrix, hardware);
  const auto kernel = p.chosen       ? Streamed<1, true>
                      : tokens == 16 ? Streamed<16>
                      : tokens == 8  ? Streamed<8>
                      : tokens == 4  ? Streamed<4>
                                     : Streamed<1>;
  Launch launch = Launch::Resident(kernel, p, hardware);
  launch.grid.x = std::max<int>(launch.grid.x, p.uses * p.blocks_per_use + publishers);
  return launch;
}

}  // namespace

Launch StreamedProduct(const ProductParams& params, const Hardware& hardware) {
  return Stream({.product = params, .uses = 1}, /*places=*/1, hardware);
}

Launch LoneExpertProduct(const ExpertParams& params, const Hardware& hardware) {
  // Several tokens' experts take so long that twice the warps gain more than an early next kernel.
  const int places = params.tokens > 1 && hardware.has_two_places() ? 2 : 1;
  return Stream(
      {.product = {.tokens = 1, .input = params.input, .part_count = 1, .parts = {params.part}},
       .chosen = params.chosen,
       .route = params.route,
       .chosen_early = params.chosen_early,
       .uses = params.uses(),
       .uses_per_input = params.uses_per_input},
      places, hardware);
}

}  // namespace isofuse::cuda
