#pragma once

#include <memory>
#include <span>

#include "backends/contract/backend.h"
#include "engine/scheduler/proposer.h"
#include "engine/scheduler/scheduler.h"

namespace isofuse {

// Guesses what a smaller model would write. That draws with the same noise at each position, so
// the two mostly agree even when sampling.
//
// Each inquiry is a short job on a scheduler of the draft's own, which batches them, evicts, shares
// prefixes within a scope and recovers from faults as it does for any model.
class DraftModel final : public Proposer {
 public:
  // Either model may have ids from `vocabulary` on, as padding that the other lacks.
  DraftModel(const Plan& plan, std::unique_ptr<Program> program, int vocabulary, GuessCosts costs);

  GuessCosts costs() const override { return costs_; }
  bool runs_ahead() const override { return false; }
  void Propose(std::span<Inquiry> inquiries) override;
  size_t PeakDeviceBytes() override { return scheduler_.Statistics().peak_device_bytes; }

 private:
  struct Sequence;

  absl::Status Start(Inquiry& inquiry, int& backlog_room);
  absl::Status Collect(Inquiry& inquiry);

  const Plan& plan_;
  const int vocabulary_;
  const GuessCosts costs_;
  Scheduler scheduler_;
};

}  // namespace isofuse
