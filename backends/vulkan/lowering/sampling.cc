#include <algorithm>

#include "backends/vulkan/lowering/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

static_assert(kAlternatives == kMaxAlternatives && kSpreadRounds == kMaxSpreadRounds);
static_assert(kRangeTokens == AdjustmentPlaces::kRangeTokens);

constexpr uint kMinStripTokens = 512;
constexpr uint kRoundGroups = 4096;  // For all outputs.

// An imitated GPU spends longer on a workgroup's barriers than on its tokens.
uint StripTokens(const Lowering& to, uint vocabulary) {
  const uint least = to.portable() && !to.settings.unroll ? 4 * kMinStripTokens : kMinStripTokens;
  return std::max(least, CeilDiv(vocabulary, kMaxStrips));
}

}  // namespace

void Lower(Lowering& to, const ops::Sample& op) {
  const SamplingShape& shape = to.shape.sampling;
  const uint vocabulary = to.ColumnsOf(op.logits);
  const uint outputs = to.RowsOf(op.logits);
  const uint strip_tokens = StripTokens(to, vocabulary);
  const uint strip_count = CeilDiv(vocabulary, strip_tokens);
  const uint slices = std::clamp(kRoundGroups / outputs, 1u, strip_count);
  const size_t most = to.plan.limits.outputs;
  const auto scratch = [&](const char* purpose, size_t bytes) {
    return to.Take(to.resources.Scratch(purpose, bytes));
  };
  const Region strips = scratch("strips", most * kMaxStrips * 16);
  const Region weights = to.portable() ? scratch("weights", most * kMaxStrips * 8) : Region();
  const Region lists = scratch("lists", most * 2 * 8 * (1 + kMaxListed));
  const Region tallies = scratch(
      "tallies", std::clamp<size_t>(kRoundGroups, most, most * strip_count) * kSpreadRounds * 16);
  const Region adjustments = to.Adjustments();

  uint rounds = 0;
  const auto emit = [&](uint phase, Grid grid, const char* part) {
    const auto use = [&](const Region& region, bool writes) {
      return writes ? to.Write(region) : to.Read(region);
    };
    const bool chooses = phase == kDraw || phase == kChoose;
    const bool weighs = phase >= kDraw;  // Or needs the total weight.
    to.Emit({.shader = Shader::kSample,
             .subgroup = static_cast<uint>(to.settings.softmax_subgroup),
             .variant = phase},
            grid,
            SampleParams{
                .logits = to.Read(op.logits),
                .outputs = to.OutputRows(),
                .adjustments = to.shape.adjustment_bytes > 0 ? to.Read(adjustments) : 0,
                .strips = use(strips, phase == kSummarise),
                .weights = weighs ? use(weights, phase == kWeigh) : 0,
                .lists = use(lists, phase == kSummarise || phase == kGather),
                .tallies = use(tallies, phase == kSpreadRound),
                .choices = chooses ? to.Write(to.Choices()) : 0,
                .host_results = (chooses ? to.mailbox.choices : to.mailbox.alternatives).address,
                .faults = to.Faults(),
                .vocabulary = vocabulary,
                .strip_tokens = strip_tokens,
                .slices = slices,
                .rounds = rounds},
            part);
  };
  emit(kSummarise, {strip_count, outputs}, "summarise");
  if (to.portable()) emit(kWeigh, {strip_count, outputs}, "weigh");
  if (shape.top_k || shape.alternatives) {
    emit(kGather, {strip_count, outputs, shape.alternatives ? 2u : 1u}, "gather");
  }
  for (; std::cmp_less(rounds, shape.spread_rounds); ++rounds) {
    emit(kSpreadRound, {slices, outputs}, "round");
  }
  emit(shape.top_k || rounds > 0 ? kDraw : kChoose, {1, outputs}, nullptr);
  if (shape.alternatives) emit(kListAlternatives, {1, outputs}, "alternatives");
}

}  // namespace isofuse::vulkan
