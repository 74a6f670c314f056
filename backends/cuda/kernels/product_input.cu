// Stages the inputs of a product of several tokens once, for all of its blocks: a block takes a
// token, and each warp one of its segments.
#include <bit>

#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/kernels/product_input.cuh"

namespace isofuse::cuda {
namespace {

struct StageParams {
  ProductInput input;
  StagedInput staged;
  ProductSegments segments;
  bool short_segments;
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

// The same results as StageShortSegment for any depth, reading the segment twice.
template <typename Store>
__device__ float StageLongSegment(const ProductInput& input, int token, const Segment& segment,
                                  Stamp stamp, Store store) {
  AwaitInputs(stamp);
  const int row = SourceRow(input, token);
  const auto load = [&](int unit) {
    const int column = segment.LaneColumn(unit);
    Eight eight =
        Eight::Load(input.x + static_cast<size_t>(row) * input.depth, column, input.depth);
    if (input.gain) eight *= Eight::Load(input.gain, column, input.depth);
    return eight;
  };
  float peak = 0;
  for (int unit = 0; unit < segment.units; ++unit) peak = fmaxf(peak, load(unit).Peak());
  const ExactScale scale = SegmentScale(peak);
  for (int unit = 0; unit < segment.units; ++unit) store(unit, load(unit).Halves(scale.factor));
  return scale.inverse * NormFactor(input, row);
}

__global__ void __launch_bounds__(kThreads, 2)
    Stage(const __grid_constant__ StageParams p, Stamp stamp) {
  static_assert(kWarps >= kMaxProductSegments);
  StartNextKernel();
  const int index = Warp();
  const int token = blockIdx.x;
  if (index >= p.segments.count || token >= p.tokens) return AwaitInputs(stamp);

  const Segment segment(p.segments, index);
  const StagedInput& staged = p.staged;
  const auto store = [&](int unit, uint4 halves) {
    const int step_pair = (segment.first_unit + unit) * (kUnitSteps / 2) + Lane() / 4;
    const int width = staged.tile_tokens;
    if (width == 0) {
      staged.halves[(step_pair * staged.padded_tokens + token) * 4 + Lane() % 4] = halves;
      return;
    }
    const size_t stage =
        token / width * p.segments.units * (kUnitSteps / kWideSteps) + step_pair / 2;
    staged.halves[stage * width * 8 + WideChunk(token % width, Lane() % 8)] = TransposeQuad(halves);
  };
  const float factor = p.short_segments ? StageShortSegment(p.input, token, segment, stamp, store)
                                        : StageLongSegment(p.input, token, segment, stamp, store);
  if (Lane() == 0) staged.factors[index * staged.padded_tokens + token] = factor;
}

}  // namespace

StagedInput StagingFor(const ProductParams& params, const Hardware& hardware) {
  // With less shared memory, the sums of that many tokens leave too little for the weights.
  const bool roomy = hardware.resident_shared_bytes > Hardware::kLeastSharedBytes + (8 << 10);
  if (params.tokens > kMaxStreamedTokens / (roomy ? 1 : 2)) {
    return {RoundUp(params.tokens, kMaxTileTokens), ChooseTileTokens(params, hardware)};
  }
  if (params.tokens == 1 && HasShortSegments(params.input)) return {};
  return {std::max(8, static_cast<int>(std::bit_ceil(static_cast<unsigned>(params.tokens))))};
}

Launch StageInput(const ProductInput& input, int tokens, const StagedInput& staged,
                  const Hardware& hardware) {
  const StageParams params = {input, staged, SegmentsOf(input.depth), HasShortSegments(input),
                              tokens};
  if (tokens <= hardware.multiprocessors) return Launch::Resident(Stage, params, hardware);
  return {Stage, params, dim3(tokens)};
}

}  // namespace isofuse::cuda
