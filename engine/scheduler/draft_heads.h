#pragma once

#include <span>
#include <vector>

#include "backends/contract/backend.h"
#include "engine/scheduler/proposer.h"

namespace isofuse {

// Guesses with the model's own heads (Graph::heads), on its program and in its sequences' pages.
//
// Each guess is one step. That takes its token and its hidden state from the step before, on the
// device, so it is queued while that one runs. Like a draft model, it draws with the model's noise.
class HeadProposer final : public Proposer {
 public:
  // Both have to outlive it.
  HeadProposer(const Plan& plan, Program& program, GuessCosts costs);

  GuessCosts costs() const override { return costs_; }
  bool runs_ahead() const override { return false; }
  void Propose(std::span<Inquiry> inquiries) override;

 private:
  using Askers = std::span<Inquiry* const>;  // Those that want the most guesses come first.

  absl::Status Guess(Askers askers);
  absl::Status HandOverHiddenStates(Askers askers);
  EntryId EntryFor(Askers askers) const;
  Step StepFor(Askers askers, int guess, EntryId entry) const;
  absl::Status Collect(Askers askers, int guess);

  const Plan& plan_;
  const DraftHeads heads_;
  Program& program_;
  const GuessCosts costs_;
};

}  // namespace isofuse
