#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace isofuse {

Scheduler::Scheduler(const Plan& plan, std::unique_ptr<Program> program, bool share_prefixes)
    : logits_offset_(plan.buffer(plan.graph.outputs.front()).offset),
      vocabulary_(plan.graph.columns(plan.graph.outputs.front())),
      program_(std::move(program)),
      batcher_(plan.limits, share_prefixes) {}

absl::Status Scheduler::WithDevice(absl::FunctionRef<absl::Status(Program&, Batcher&)> work) {
  Lock lock(mutex_);
  WaitForDevice(lock);
  while (health_.ok() && !in_flight_.empty()) {
    health_ = Catching([&] { return CollectOldest(lock); });
  }
  RETURN_IF_ERROR(health_);
  return work(*program_, batcher_);
}

absl::StatusOr<Prediction> Scheduler::Next(Job& job) {
  Lock lock(mutex_);
  DriveUntil(lock, [&] { return IsReady(job); });
  if (job.cancelled()) return absl::CancelledError("cancelled");
  if (!job.has_prediction()) return health_;
  return job.TakePrediction();
}

std::vector<bool> Scheduler::WaitForAny(std::span<const Job* const> jobs) {
  const auto is_ready = [&](const Job* job) { return IsReady(*job); };
  std::vector<bool> ready(jobs.size());
  Lock lock(mutex_);
  DriveUntil(lock, [&] { return std::ranges::any_of(jobs, is_ready); });
  std::transform(jobs.begin(), jobs.end(), ready.begin(), is_ready);
  return ready;
}

ModelStatistics Scheduler::Statistics() {
  Lock lock(mutex_);
  WaitForDevice(lock);
  ModelStatistics statistics = batcher_.statistics();
  statistics.peak_device_bytes = program_->peak_bytes();
  return statistics;
}

bool Scheduler::IsReady(const Job& job) const {
  return job.has_prediction() || job.cancelled() || !health_.ok();
}

// Every call of the device ends by waking all who wait, so they see a cancellation within a step.
void Scheduler::DriveUntil(Lock& lock, absl::FunctionRef<bool()> done) {
  while (!done()) {
    if (driving_ || borrowers_ > 0) {
      changed_.wait(lock);
    } else {
      health_ = Catching([&] { return Advance(lock); });
    }
  }
}

void Scheduler::WaitForDevice(Lock& lock) {
  ++borrowers_;
  changed_.wait(lock, [&] { return !driving_; });
  --borrowers_;
  changed_.notify_all();
}

// Queues a step if it can, and otherwise waits for one.
absl::Status Scheduler::Advance(Lock& lock) {
  // A further step would overwrite the logits before they could be read.
  const bool may_queue = in_flight_.size() < Program::kMaxStepsInFlight &&
                         (in_flight_.empty() || !in_flight_.back().reads_logits);
  if (may_queue) {
    if (Batch batch = batcher_.Gather(); !batch.step.runs.empty()) {
      const Step& step = in_flight_.emplace_back(std::move(batch)).step;
      return CallDevice(lock, [&] { return program_->Submit(step); });
    }
  }
  return in_flight_.empty() ? absl::OkStatus() : CollectOldest(lock);
}

absl::Status Scheduler::CollectOldest(Lock& lock) {
  const Batch& batch = in_flight_.front();
  std::vector<Choice> choices;
  RETURN_IF_ERROR(CallDevice(lock, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(choices, program_->Wait());
    return DownloadLogits(batch);
  }));
  batcher_.Deliver(batch, choices, logits_);
  in_flight_.pop_front();
  return absl::OkStatus();
}

absl::Status Scheduler::DownloadLogits(const Batch& batch) {
  if (!batch.reads_logits) return absl::OkStatus();
  logits_.resize(batch.step.outputs.size() * vocabulary_);
  for (const auto& [job, claim] : batch.members) {
    if (!job->reads_logits()) continue;
    const size_t first = claim.first_output * vocabulary_;
    const std::span rows = std::span(logits_).subspan(first, claim.outputs * vocabulary_);
    RETURN_IF_ERROR(
        program_->Download(logits_offset_ + first * sizeof(float), std::as_writable_bytes(rows)));
  }
  return absl::OkStatus();
}

// Other threads start and end jobs meanwhile. Those woken here see what the caller does next too,
// since it keeps the lock.
absl::Status Scheduler::CallDevice(Lock& lock, absl::FunctionRef<absl::Status()> call) {
  driving_ = true;
  lock.unlock();
  absl::Status status = Catching(call);
  lock.lock();
  driving_ = false;
  changed_.notify_all();
  return status;
}

}  // namespace isofuse
