#include "engine/scheduler/guess_policy.h"

#include <algorithm>
#include <climits>

#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

constexpr double kRememberedGuesses = 16;
constexpr double kLeastHope = 1.0 / 1024;

// After this many rounds without one right guess, a job pauses: each time for so many times longer.
constexpr int kPatience = 4;
constexpr int kLongestPause = 256;

// In longer steps, arithmetic takes more time than reading the weights does.
constexpr int kMostRows = 64;

// Without a trail, recurrent state goes back half a page on average. Rows in so long a run cost
// about half.
int RedoneRows(const Plan& plan) {
  const auto goes_back = [](const StateGroup& group) {
    return group.kind == StateGroup::Kind::kCheckpointed && group.trail_pages == 0;
  };
  return std::ranges::any_of(plan.groups, goes_back) ? kPageTokens / 4 : 0;
}

}  // namespace

void Odds::Observe(int drafted, int accepted) {
  // A text may turn easier, so a job tries again: the more often it has failed, the later.
  if (drafted == 0) {
    chance_ += (1 - chance_) * hope_;
    pause_ = std::max(pause_ - 1, 0);
    return;
  }
  failures_ = accepted > 0 ? 0 : failures_ + 1;
  for (int i = kPatience; i <= failures_ && pause_ < kLongestPause; ++i)
    pause_ = std::max(pause_, 1) * kPatience;
  hope_ = accepted > 0 ? kMostHope : std::max(hope_ / 2, kLeastHope);
  for (int i = 0; i < accepted; ++i) Judge(true);
  if (accepted < drafted) Judge(false);  // Those after a wrong one say nothing.
}

Odds Odds::ForNextReply() const {
  Odds next;
  if (failures_ > kPatience) next.failures_ = failures_;
  return next;
}

int Odds::most() const { return pause_ > 0 ? 0 : failures_ >= kPatience ? 1 : INT_MAX; }

void Odds::Judge(bool right) {
  weight_ = std::min(weight_ + 1, kRememberedGuesses);
  chance_ += ((right ? 1 : 0) - chance_) / weight_;
}

GuessPolicy::GuessPolicy(const Plan& plan, GuessCosts costs)
    : costs_(costs),
      room_(std::min(plan.limits.outputs, kMostRows)),
      redone_rows_(RedoneRows(plan)) {}

int GuessPolicy::Count(const Odds& odds, int sequences, int most) const {
  most = std::min({most, odds.most(), room_ / sequences - 1});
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
