// Mixtures of experts. A "use" is one slot of one token: use u is slot u % slots of token u /
// slots.
#pragma once

#include <algorithm>
#include <optional>

#include "backends/cuda/kernels/product.h"

namespace isofuse::cuda {

inline constexpr int kMaxExperts = 1024;
// Among so few, LoneExpertProduct can make the choice itself.
inline constexpr int kMaxExpertsInProduct = 256;

struct RouteParams {
  int tokens;
  int experts;
  int slots;
  bool among_chosen;
  const float* logits;
  float* chosen;  // [use]: the expert's number.
  float* shares;
  uint32_t* faults;
};

// Uses of one expert, which share each read of its weights.
struct UseGroup {
  static constexpr int kMaxUses = 64;

  int expert;
  int count;
  int uses[kMaxUses];
};

struct ExpertParams {
  constexpr int uses() const { return tokens * slots; }
  // Narrow groups, if most experts' uses fit in one.
  constexpr int group_size() const { return UseGroup::kMaxUses / (uses() <= 24 * experts ? 2 : 1); }
  constexpr int max_groups() const { return std::min(uses(), uses() / group_size() + experts); }

  int tokens;
  int slots;
  int experts;
  const float* chosen;  // Null for a shared expert, which has one slot.
  RouteParams route;    // Without logits, unless the product makes the choice.
  bool chosen_early;    // The choice, or those logits, can be read before the inputs are awaited.
  ProductInput input;   // A row for each use or for each token.
  int uses_per_input;
  ProductPart part;  // That of expert 0; the others' tiles follow. `out` has a row for each use.
  // For groups.
  UseGroup* groups;    // Spare ones have no uses.
  int* places;         // [use]: its group times group_size(), plus its index there.
  StagedInput staged;  // In the tiled layout, with a row for each place.
};

// What becomes of a token's slots, as in formulas::Mixed.
struct Mixing {
  const float* shares;
  const float* residual;  // May be null, like `squares`.
  float* out;
  float* squares;
};

// With few tokens an expert is seldom used twice, and each use is a product of its own.
inline bool NeedsGroups(const ExpertParams& params, const Hardware& hardware) {
  const int few = std::min(hardware.multiprocessors, params.experts * 3 / 4);
  return params.uses() > std::max(few, params.slots) || !StagesItself(params.input, hardware);
}

Launch Route(const RouteParams& params, const Hardware& hardware);
Launch GroupUses(const ExpertParams& params, const Hardware& hardware);
Launch LoneExpertProduct(const ExpertParams& params, const Hardware& hardware);
// Also mixes, if the slots are few and shallow enough for a warp each. It starts the next kernel
// only once it has its inputs.
std::optional<Launch> MixedExpertProduct(const ExpertParams& params, const Mixing& mixing,
                                         const Hardware& hardware);
Launch GroupedExpertProduct(const ExpertParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
