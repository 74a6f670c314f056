#include "backends/vulkan/lowering/expert_batches.h"

#include <algorithm>
#include <bit>

#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

// The largest that any settings allow, so that tuning takes no more memory.
constexpr uint kMostTiledTokens = 64;
constexpr uint kMostWalkedTokens = 16;

uint ExpertsOf(const ops::Product& op) { return op.parts[0].weights.size(); }

bool HasMatrices(const Settings& settings) {
  return settings.matrices || settings.integer_matrices;
}

// With matrices, half as many again as an expert has on average, so that most need one batch.
uint MatrixBatch(uint slots, uint experts, uint most) {
  return std::clamp(std::bit_ceil(CeilDiv(3 * slots, 2 * experts)), kBlockTokens, most);
}

}  // namespace

std::optional<ExpertBatches> SortByExpert(Lowering& to, const ops::Product& op) {
  const ValueId chosen = *op.experts;
  const uint experts = ExpertsOf(op);
  const uint slots = to.RowsOf(chosen) * to.ColumnsOf(chosen);
  if (to.RowsOf(chosen) == 1 || slots < experts) return std::nullopt;

  const Settings& settings = to.settings;
  const uint most = to.portable() ? kIntegerTokens : settings.tiled_tokens;
  ExpertBatches batches = {
      .table = to.Take(to.resources.Scratch("places", MostPlaces(to, op) * sizeof(SlotPlace))),
      .tokens = HasMatrices(settings) ? MatrixBatch(slots, experts, most) : settings.walked_tokens};
  batches.count = (slots + experts * (batches.tokens - 1)) / batches.tokens;
  // The products of a layer share their routes.
  if (std::exchange(to.sorted_routes, chosen) == chosen) return batches;
  to.Emit({.shader = Shader::kSortSlots,
           .subgroup = static_cast<uint>(settings.row_subgroup),
           .tokens = batches.tokens},
          {},
          SortSlotsParams{to.Read(chosen), to.Write(batches.table), experts, slots, batches.count},
          "sort");
  return batches;
}

size_t MostPlaces(const Lowering& to, const ops::Product& op) {
  const uint experts = ExpertsOf(op);
  const uint slots = to.plan.capacity(*op.experts) * to.ColumnsOf(*op.experts);
  if (slots < experts) return slots;
  return slots + experts * (HasMatrices(to.settings) ? MatrixBatch(slots, experts, kMostTiledTokens)
                                                     : kMostWalkedTokens);
}

}  // namespace isofuse::vulkan
