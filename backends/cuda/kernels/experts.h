// Mixtures of experts. A "use" is one slot of one token: use u is slot u % slots of token u /
// slots.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/product.h"

namespace isofuse::cuda {

inline constexpr int kMaxExperts = 1024;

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
  const float* chosen;
  bool chosen_early;   // An earlier product of these experts has awaited the choice.
  ProductInput input;  // A row for each use or for each token.
  int uses_per_input;
  ProductPart part;  // That of expert 0; the others' tiles follow. `out` has a row for each use.
  // For groups.
  UseGroup* groups;    // Spare ones have no uses.
  int* places;         // [use]: its group times group_size(), plus its index there.
  StagedInput staged;  // In the tiled layout, with a row for each place.
};

// With few tokens an expert is seldom used twice, and each use is a product of its own.
inline bool HasManyUses(const ExpertParams& params, const Hardware& hardware) {
  const int few = std::min(hardware.multiprocessors, params.experts * 3 / 4);
  return params.uses() > std::max(few, params.slots);
}

Launch Route(const RouteParams& params, const Hardware& hardware);
Launch GroupUses(const ExpertParams& params, const Hardware& hardware);
Launch LoneExpertProduct(const ExpertParams& params, const Hardware& hardware);
Launch GroupedExpertProduct(const ExpertParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
