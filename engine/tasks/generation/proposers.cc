#include "engine/tasks/generation/proposers.h"

#include <algorithm>
#include <utility>

#include "engine/scheduler/draft_model.h"
#include "engine/scheduler/text_lookup.h"

namespace isofuse {
namespace {

// A step reads the weights once, so further rows cost only their arithmetic.
constexpr double kCpuRowCost = 0.2;
constexpr double kGpuRowCost = 0.02;

// However few its weights, a draft's step has kernels to launch and to wait for.
constexpr double kLeastGuessCost = 0.1;
// However many, a draft that was asked for gets to guess while it is right.
constexpr double kMostGuessCost = 0.5;

}  // namespace

std::unique_ptr<Proposer> MakeProposer(const Blueprint& model, std::unique_ptr<Program> draft) {
  const double row_cost = model.info.device.backend == "cpu" ? kCpuRowCost : kGpuRowCost;
  if (!draft) return std::make_unique<TextLookup>(row_cost);

  const ModelInfo& small = model.draft->info;
  const double share = static_cast<double>(small.weight_bytes_per_token) /
                       static_cast<double>(model.info.weight_bytes_per_token);
  return std::make_unique<DraftModel>(
      model.draft->plan, std::move(draft),
      std::min(small.vocabulary_size, model.info.vocabulary_size),
      GuessCosts{.row = row_cost, .guess = std::clamp(share, kLeastGuessCost, kMostGuessCost)});
}

}  // namespace isofuse
