// Stages the inputs of a product of several tokens once, for all of its blocks: a warp takes one
// segment of one token.
#include <bit>

#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/kernels/product_input.cuh"

namespace isofuse::cuda {
namespace {

struct StageParams {
  ProductInput input;
  StagedInput staged;
  ProductSegments segments;
  bool regular;
  int tokens;
};

// Lane t of each four gets their words t.
__device__ uint4 TransposeQuad(uint4 words) {
  const auto exchange = [](int bit, uint32_t& low, uint32_t& high) {
    const bool upper = Lane() & bit;
    const uint32_t received = __shfl_xor_sync(kAllLanes, upper ? low : high, bit);
    low = upper ? received : low;
    high = upper ? high : received;
  };
  exchange(1, words.x, words.y), exchange(1, words.z, words.w);
  exchange(2, words.x, words.z), exchange(2, words.y, words.w);
  return words;
}

template <bool kScattered>
__global__ void __launch_bounds__(kThreads, 2)
    Stage(const __grid_constant__ StageParams p, Stamp stamp) {
  StartNextKernel();
  const int item = blockIdx.x * kWarps + Warp();
  const int index = item % p.segments.count;
  const int token = item / p.segments.count;
  if (token >= p.tokens) return AwaitInputs(stamp);

  const Segment segment(p.segments, index);
  const StagedInput& staged = p.staged;
  const auto for_each_place = [&](auto visit) {
    for (int i = 0; i < (kScattered ? staged.copies : 1); ++i)
      visit(kScattered ? staged.places[token * staged.copies + i] : token);
  };
  const auto store = [&](int unit, uint4 halves) {
    const int step_pair = (segment.first_unit + unit) * (kUnitSteps / 2) + Lane() / 4;
    const int width = staged.tile_tokens;
    if (width == 0) {
      staged.halves[(step_pair * staged.padded_tokens + token) * 4 + Lane() % 4] = halves;
      return;
    }
    const uint4 chunk = TransposeQuad(halves);
    for_each_place([&](int place) {
      const size_t stage =
          place / width * p.segments.units * (kUnitSteps / kWideSteps) + step_pair / 2;
      staged.halves[stage * width * 8 + WideChunk(place % width, Lane() % 8)] = chunk;
    });
  };
  const float factor = p.regular ? StageSegment(p.input, token, segment, stamp, store)
                                 : StageInStretches<1>(p.input, token, segment, stamp, store);
  if (Lane() != 0) return;
  for_each_place([&](int place) { staged.factors[index * staged.padded_tokens + place] = factor; });
}

}  // namespace

bool StagesItself(const ProductInput& input, const Hardware& hardware) {
  // The sums, and a slab of any format for each warp.
  constexpr int kOtherBytes = 56 << 10;
  const size_t bytes = StagedInput{1}.halves_bytes(input.depth);
  return IsRegular(input) && bytes + kOtherBytes <= hardware.resident_shared_bytes;
}

void ChooseKernel(ProductParams& params, const Hardware& hardware) {
  if (params.tokens > kMaxStreamedTokens) return ChooseTiles(params, hardware);
  if (params.tokens == 1 && StagesItself(params.input, hardware)) return;
  params.staged = {std::max(4, static_cast<int>(std::bit_ceil<unsigned>(params.tokens)))};
}

Launch StageInput(const ProductInput& input, int tokens, const StagedInput& staged,
                  const Hardware& hardware) {
  const StageParams params = {input, staged, SegmentsOf(input.depth), IsRegular(input), tokens};
  const auto kernel = staged.places ? Stage<true> : Stage<false>;
  const int blocks = CeilDiv(tokens * params.segments.count, kWarps);
  if (blocks <= hardware.multiprocessors) return Launch::Resident(kernel, params, hardware);
  return {kernel, params, dim3(blocks)};
}

}  // namespace isofuse::cuda
