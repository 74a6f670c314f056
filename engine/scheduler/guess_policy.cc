#include "engine/scheduler/guess_policy.h"

#include <algorithm>

#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

constexpr double kRememberedGuesses = 16;
constexpr double kLeastHope = 1.0 / 1024;

// Recurrent state goes back half a page on average. Rows in so long a run cost about half.
int RedoneRows(const Plan& plan) {
  const bool recurrent =
      std::ranges::count(plan.groups, StateGroup::Kind::kCheckpointed, &StateGroup::kind) > 0;
  return recurrent ? kPageTokens / 4 : 0;
}

}  // namespace

void Odds::Observe(int drafted, int accepted) {
  // A text may turn easier, so a job tries again: the more often it has failed, the later.
  if (drafted == 0) {
    chance_ += (1 - chance_) * hope_;
    return;
  }
  hope_ = accepted > 0 ? kMostHope : std::max(hope_ / 2, kLeastHope);
  for (int i = 0; i < accepted; ++i) Judge(true);
  if (accepted < drafted) Judge(false);  // Those after a wrong one say nothing.
}

void Odds::Judge(bool right) {
  weight_ = std::min(weight_ + 1, kRememberedGuesses);
  chance_ += ((right ? 1 : 0) - chance_) / weight_;
}

GuessPolicy::GuessPolicy(const Plan& plan, GuessCosts costs)
    : costs_(costs), room_(plan.limits.outputs), redone_rows_(RedoneRows(plan)) {}

int GuessPolicy::Count(const Odds& odds, int sequences, int most) const {
  most = std::min(most, room_ / sequences - 1);
  const double plain = StepCost(sequences);
  int best = 0;
  double best_rate = 1 / plain;
  double all_right = 1;
  double tokens = 1;
  for (int count = 1; count <= most; ++count) {
    all_right *= odds.chance();
    tokens += all_right;
    const double rows = 1 + count + (1 - all_right) * redone_rows_;
    const double rate = tokens / (StepCost(sequences * rows) + count * costs_.guess * plain);
    if (rate <= best_rate) continue;
    best = count;
    best_rate = rate;
  }
  return best;
}

}  // namespace isofuse
