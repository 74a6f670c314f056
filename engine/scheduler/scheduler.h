#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/contract/backend.h"
#include "engine/base/host.h"
#include "engine/scheduler/batcher.h"
#include "engine/scheduler/job.h"
#include "engine/scheduler/proposer.h"
#include "graph/status.h"

namespace isofuse {

// Runs the jobs of all threads on one program. It has no thread of its own: of the callers that
// wait for a prediction, one at a time drives the device for all. A lone caller therefore never
// hands over to another thread, and an idle model uses no processor time.
//
// It keeps the device's queue full, so a step is on its way while callers read the one before.
// Penalties and masks are made during their own step's forward pass, without the lock.
//
// State is only a cache, so there is one way to recover from a faulty row or a lack of memory: one
// job fails, all state is dropped, and the others compute theirs again. Once the device itself has
// failed, every later wait fails too. In a forked child, every call throws but those that clean up.
class Scheduler {
 public:
  // Without a proposer, nothing is guessed.
  Scheduler(const Plan& plan, std::unique_ptr<Program> program,
            std::unique_ptr<Proposer> proposer = nullptr);

  // Calls work(batcher) under the lock that guards it, every job and every sequence's state.
  template <typename Work>
  auto WithBatcher(const Work& work) {
    const Lock lock = Acquire();
    return work(batcher_);
  }

  // As the batcher's. They cannot fail.
  void Close(SequenceState& state);
  void Finish(Job& job, int length);

  // Like WithBatcher, with the device to itself and no step in flight.
  absl::Status WithDevice(absl::FunctionRef<absl::Status(Program&, Batcher&)> work);

  // Waits for the job's next prediction, of which there must be one to come, or for its failure.
  absl::StatusOr<Prediction> Next(Job& job);

  // Waits until Next would not wait for at least one of `jobs`, and says for which.
  std::vector<bool> WaitForAny(std::span<Job* const> jobs);

  ModelStatistics Statistics();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  bool IsReady(const Job& job) const;
  Lock Acquire();
  void DriveUntil(Lock& lock, Job& own, absl::FunctionRef<bool()> done);
  void Recover(const absl::Status& cause);
  void Restart();
  void WaitForDevice(Lock& lock);
  absl::Status Advance(Lock& lock);
  void Propose(Lock& lock);
  absl::Status Submit(const Batch& batch);
  absl::Status AdvanceOldest(Lock& lock);
  absl::Status Adjust(const Batch& batch);
  absl::Status CollectOldest(Lock& lock);
  absl::Status DownloadLogits(const Batch& batch);
  absl::Status CallDevice(Lock& lock, absl::FunctionRef<absl::Status()> call);

  const Plan& plan_;
  const OwningProcess process_;
  const std::unique_ptr<Program> program_;
  const std::unique_ptr<Proposer> proposer_;  // Outlives the jobs, which hold its notes.
  std::vector<float> logits_;  // Of the last step that had readers. Like the program, the driver's.
  std::vector<Adjustment> adjustments_;  // Likewise. They keep their memory between steps.

  std::mutex mutex_;
  std::condition_variable changed_;
  Batcher batcher_;
  std::deque<Batch> in_flight_;
  Clock::time_point began_;  // When work on the oldest of them did.
  bool driving_ = false;     // Whether a thread is calling the device, with the lock released.
  int borrowers_ = 0;  // Threads that wait to have the device to themselves; drivers give way.
  absl::Status health_;
};

}  // namespace isofuse
