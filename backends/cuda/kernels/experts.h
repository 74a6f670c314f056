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
  static constexpr int kMaxUses = 32;

  int expert;
  int count;
  int uses[kMaxUses];
};

struct ExpertParams {
  // With so few tokens an expert is seldom used twice, and each use is a group of its own.
  static constexpr int kMaxUngroupedTokens = 4;

  constexpr int uses() const { return tokens * slots; }
  constexpr bool grouped() const { return tokens > kMaxUngroupedTokens; }
  constexpr int max_groups() const {
    return grouped() ? std::min(uses(), uses() / UseGroup::kMaxUses + experts) : uses();
  }

  int tokens;
  int slots;
  int experts;
  const float* chosen;
  UseGroup* groups;  // Spare ones have no uses.
  // In the streamed layout, with a row for each use or for each token.
  StagedInput staged;
  int uses_per_input;
  ProductPart part;    // That of expert 0; the others' tiles follow. `out` has a row for each use.
  Activation partner;  // Of what the gate multiplies, if it exists.
};

Launch Route(const RouteParams& params, const Hardware& hardware);
Launch GroupUses(const ExpertParams& params, const Hardware& hardware);
Launch ExpertProduct(const ExpertParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
