#include "backends/common/device_sampling.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <variant>

namespace isofuse {
namespace {

constexpr int kRangeTokens = AdjustmentPlaces::kRangeTokens;
constexpr size_t kPlacesWords = sizeof(AdjustmentPlaces) / sizeof(uint32_t);
constexpr size_t kEditWords = sizeof(LogitEdit) / sizeof(uint32_t);

size_t MaskWords(int vocabulary) { return RoundUp(vocabulary, kRangeTokens) / 32; }
int Ranges(int vocabulary) { return CeilDiv(vocabulary, kRangeTokens); }

// Takes room from `used` on.
AdjustmentPlaces PlacesOf(const Adjustment& adjustment, int vocabulary, size_t& used) {
  const auto take = [&](size_t words) { return static_cast<uint32_t>((used += words) - words); };
  AdjustmentPlaces places;
  if (!adjustment.allowed.empty()) places.allowed = take(MaskWords(vocabulary));
  if (adjustment.edits.empty()) return places;
  places.ranges = take(Ranges(vocabulary) + 1);
  places.edits = take(adjustment.edits.size() * kEditWords);
  return places;
}

auto FindSample(const Graph& graph, const StepSize& size) {
  return std::ranges::find_if(graph.ops, [&](const Op& op) {
    const auto* sample = std::get_if<ops::Sample>(&op);
    return sample != nullptr && size.RowsOf(graph[sample->logits]) > 0;
  });
}

}  // namespace

SamplingShape SamplingShape::Of(const Step& step) {
  SamplingShape shape;
  for (const Output& output : step.outputs) {
    const Sampling& sampling = output.sampling;
    shape.alternatives |= output.alternatives > 0;
    if (output.forced || sampling.temperature <= 0) continue;
    shape.top_k |= sampling.top_k > 0;
    if (sampling.top_k > 0) continue;
    shape.spread_rounds = std::max(shape.spread_rounds, sampling.top_p < 1 ? kMaxSpreadRounds : 1);
  }
  return shape;
}

std::span<const Op> OpsOf(const Graph& graph, const StepSize& size, StepPart part) {
  if (part == StepPart::kWhole) return graph.ops;
  const auto sample = FindSample(graph, size);
  if (part == StepPart::kBeforeSampling) return {graph.ops.begin(), sample};
  return {sample, graph.ops.end()};
}

int SampledVocabulary(const Graph& graph, const StepSize& size) {
  const auto sample = FindSample(graph, size);
  return sample == graph.ops.end() ? 0 : graph.columns(std::get<ops::Sample>(*sample).logits);
}

// At most an eighth of what the logits take, and at least twice what their masks do.
size_t AdjustmentRoom(const Plan& plan) {
  const StepSize largest = {StepSize::kEveryEntry, plan.limits.tokens, plan.limits.outputs};
  const size_t vocabulary = SampledVocabulary(plan.graph, largest);
  return std::bit_floor(vocabulary * plan.limits.outputs / 2);
}

size_t PackedWords(std::span<const Adjustment> adjustments, int vocabulary) {
  size_t used = adjustments.size() * kPlacesWords;
  for (const Adjustment& adjustment : adjustments) PlacesOf(adjustment, vocabulary, used);
  return used;
}

void Pack(std::span<const Adjustment> adjustments, int vocabulary, uint32_t* words) {
  size_t used = adjustments.size() * kPlacesWords;
  for (size_t output = 0; output < adjustments.size(); ++output) {
    const auto& [allowed, edits] = adjustments[output];
    const AdjustmentPlaces places = PlacesOf(adjustments[output], vocabulary, used);
    std::memcpy(words + output * kPlacesWords, &places, sizeof(places));
    if (!allowed.empty()) {
      const size_t given = std::min(2 * allowed.size(), MaskWords(vocabulary));
      std::memcpy(words + places.allowed, allowed.data(), given * sizeof(uint32_t));
      std::fill_n(words + places.allowed + given, MaskWords(vocabulary) - given, 0);
    }
    if (edits.empty()) continue;
    std::memcpy(words + places.edits, edits.data(), edits.size() * sizeof(LogitEdit));
    uint32_t before = 0;
    for (int range = 0; range <= Ranges(vocabulary); ++range) {
      while (before < edits.size() && edits[before].token < range * kRangeTokens) ++before;
      words[places.ranges + range] = before;
    }
  }
}

}  // namespace isofuse
