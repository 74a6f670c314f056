// How many guesses are worth making. That follows from modelled costs, and no clock is read.
#pragma once

#include "engine/scheduler/proposer.h"
#include "graph/plan/plan.h"

namespace isofuse {

// The chance that a job's next guess is right if those before it were, going by its latest ones.
class Odds {
 public:
  double chance() const { return chance_; }

  // However cheap guesses are, a run of failures allows one at a time, between growing pauses.
  int most() const;

  // Of each step that gives the job a token, even one without guesses.
  void Observe(int drafted, int accepted);

  // A fresh start, but after a long run of failures one wrong guess brings the pauses back.
  Odds ForNextReply() const;

 private:
  static constexpr double kMostHope = 1.0 / 32;

  void Judge(bool right);

  double chance_ = 0.85;
  double weight_ = 4;        // How many guesses the chance stands for.
  double hope_ = kMostHope;  // How fast it recovers while nothing is guessed.
  int failures_ = 0;         // The latest rounds in which no guess was right.
  int pause_ = 0;            // In steps.
};

class GuessPolicy {
 public:
  GuessPolicy(const Plan& plan, GuessCosts costs);

  // The number, up to `most`, that gives the most tokens for the time if each of `sequences` makes
  // as many. It is 0 if plain decoding does.
  int Count(const Odds& odds, int sequences, int most) const;

 private:
  double StepCost(double rows) const { return 1 + costs_.row * (rows - 1); }

  GuessCosts costs_;
  int room_;         // The most rows of a step with guesses.
  int redone_rows_;  // The cost of what a wrong guess leaves to compute again.
};

}  // namespace isofuse
