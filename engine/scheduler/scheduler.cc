#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace isofuse {

Scheduler::Scheduler(const Plan& plan, std::unique_ptr<Program> program,
                     std::unique_ptr<Proposer> proposer)
    : plan_(plan),
      program_(std::move(program)),
      proposer_(std::move(proposer)),
      batcher_(plan, proposer_.get()) {}

Scheduler::Lock Scheduler::Acquire() {
  process_.Require();
  return Lock(mutex_);
}

void Scheduler::Close(SequenceState& state) {
  if (process_.is_this()) WithBatcher([&](Batcher& batcher) { batcher.Close(state); });
}

void Scheduler::Finish(Job& job, int length) {
  if (process_.is_this()) WithBatcher([&](Batcher& batcher) { batcher.Finish(job, length); });
}

absl::Status Scheduler::WithDevice(absl::FunctionRef<absl::Status(Program&, Batcher&)> work) {
  Lock lock = Acquire();
  WaitForDevice(lock);
  while (health_.ok() && !in_flight_.empty()) {
    if (absl::Status status = Catching([&] { return AdvanceOldest(lock); }); !status.ok()) {
      Recover(status);
      return status;
    }
  }
  RETURN_IF_ERROR(health_);
  absl::Status status = Catching([&] { return work(*program_, batcher_); });
  if (!status.ok()) health_ = program_->Discard();
  return status;
}

absl::StatusOr<Prediction> Scheduler::Next(Job& job) {
  Lock lock = Acquire();
  DriveUntil(lock, job, [&] { return IsReady(job); });
  if (job.cancelled()) return absl::CancelledError("cancelled");
  if (job.has_prediction()) return job.TakePrediction();
  return job.failure().ok() ? health_ : job.failure();
}

std::vector<bool> Scheduler::WaitForAny(std::span<Job* const> jobs) {
  const auto is_ready = [&](const Job* job) { return IsReady(*job); };
  std::vector<bool> ready(jobs.size());
  Lock lock = Acquire();
  DriveUntil(lock, *jobs.back(), [&] { return std::ranges::any_of(jobs, is_ready); });
  std::transform(jobs.begin(), jobs.end(), ready.begin(), is_ready);
  return ready;
}

ModelStatistics Scheduler::Statistics() {
  if (!process_.is_this()) return {};
  Lock lock = Acquire();
  WaitForDevice(lock);
  ModelStatistics statistics = batcher_.statistics();
  statistics.peak_device_bytes = program_->peak_bytes();
  statistics.fetched_bytes = program_->fetched_bytes();
  if (proposer_) statistics.peak_device_bytes += proposer_->PeakDeviceBytes();
  return statistics;
}

bool Scheduler::IsReady(const Job& job) const {
  return job.has_prediction() || job.cancelled() || !job.failure().ok() || !health_.ok();
}

// Every call of the device ends by waking all who wait, so they see a cancellation within a step.
// If driving fails, `own` is the job that pays.
void Scheduler::DriveUntil(Lock& lock, Job& own, absl::FunctionRef<bool()> done) {
  while (!done()) {
    if (driving_ || borrowers_ > 0) {
      changed_.wait(lock);
    } else if (const absl::Status status = Catching([&] { return Advance(lock); }); !status.ok()) {
      own.Fail(status);
      Recover(status);
    }
  }
}

void Scheduler::Recover(const absl::Status& cause) {
  if (absl::IsResourceExhausted(cause)) return Restart();
  health_ = cause;
  changed_.notify_all();
}

void Scheduler::Restart() {
  health_ = program_->Discard();
  in_flight_.clear();
  batcher_.Restart();
  changed_.notify_all();
}

void Scheduler::WaitForDevice(Lock& lock) {
  ++borrowers_;
  changed_.wait(lock, [&] { return !driving_; });
  --borrowers_;
  changed_.notify_all();
}

// Queues a step if it can, and otherwise waits for one.
absl::Status Scheduler::Advance(Lock& lock) {
  const bool may_queue =
      in_flight_.size() < Program::kMaxStepsInFlight &&
      (in_flight_.empty() || !(in_flight_.back().awaited || in_flight_.back().lacks_adjustments));
  if (may_queue) {
    if (in_flight_.empty()) began_ = Clock::now();
    Propose(lock);
    if (Batch batch = batcher_.Gather(); !batch.step.runs.empty()) {
      const Batch& queued = in_flight_.emplace_back(std::move(batch));
      return CallDevice(lock, [&] { return Submit(queued); });
    }
  }
  return in_flight_.empty() ? absl::OkStatus() : AdvanceOldest(lock);
}

// A failure of the proposer costs jobs their guesses, and nothing else.
void Scheduler::Propose(Lock& lock) {
  if (!proposer_ || !(in_flight_.empty() || proposer_->runs_ahead())) return;
  Inquiries inquiries = batcher_.Inquire();
  if (inquiries.jobs.empty()) return;
  const absl::Status status = CallDevice(lock, [&] {
    proposer_->Propose(inquiries.each);
    return absl::OkStatus();
  });
  for (size_t i = 0; i < inquiries.jobs.size(); ++i) {
    inquiries.each[i].failure.Update(status);
    inquiries.jobs[i]->TakeAnswer(inquiries.each[i]);
  }
}

absl::Status Scheduler::Submit(const Batch& batch) {
  if (const Encoding* encoding = batch.encoding) {
    RETURN_IF_ERROR(program_->Upload(plan_.buffer(encoding->input).offset,
                                     std::as_bytes(std::span(encoding->rows))));
  }
  if (!batch.token_inputs.empty()) {
    RETURN_IF_ERROR(program_->Upload(plan_.buffer(plan_.graph.inputs.front()).offset,
                                     std::as_bytes(std::span(batch.token_inputs))));
  }
  return program_->Submit(batch.step);
}

// Being the oldest, it follows only tokens that are known.
absl::Status Scheduler::AdvanceOldest(Lock& lock) {
  Batch& batch = in_flight_.front();
  if (!std::exchange(batch.lacks_adjustments, false)) return CollectOldest(lock);
  return CallDevice(lock, [&] { return Adjust(batch); });
}

absl::Status Scheduler::Adjust(const Batch& batch) {
  const size_t outputs = batch.step.outputs.size();
  if (adjustments_.size() < outputs) adjustments_.resize(outputs);
  const std::span adjustments = std::span(adjustments_).first(outputs);
  for (auto& [allowed, edits] : adjustments) {
    allowed.clear();
    edits.clear();
  }
  for (const auto& [job, claim] : batch.members) job->Adjust(claim, adjustments);
  return program_->Adjust(adjustments);
}

absl::Status Scheduler::CollectOldest(Lock& lock) {
  Batch& batch = in_flight_.front();
  StepResult result;
  RETURN_IF_ERROR(CallDevice(lock, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(result, program_->Wait());
    if (!result.faulty_rows.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(DownloadLogits(batch));
    // Once a job has interpreted its results, they must reach it.
    batch.predictions.reserve(batch.members.size());
    for (const auto& [job, claim] : batch.members) {
      batch.predictions.push_back(job->Interpret(claim, result, logits_));
    }
    return absl::OkStatus();
  }));
  if (result.faulty_rows.empty()) {
    const Clock::time_point began = std::exchange(began_, Clock::now());
    batcher_.Deliver(batch, logits_, std::chrono::duration<double>(began_ - began).count());
    in_flight_.pop_front();
    return absl::OkStatus();
  }
  for (const auto& [job, claim] : batch.members) {
    const auto row = std::ranges::lower_bound(result.faulty_rows, claim.first_row);
    if (row != result.faulty_rows.end() && *row < claim.first_row + claim.rows)
      job->NoticeFault(claim, *row);
  }
  // The pages of those rows are published already, and the next step may be reading them.
  Restart();
  return absl::OkStatus();
}

absl::Status Scheduler::DownloadLogits(const Batch& batch) {
  if (!batch.reads_logits) return absl::OkStatus();
  const ValueId logits = plan_.graph.outputs.front();
  const size_t vocabulary = plan_.graph.columns(logits);
  if (plan_.graph.bidirectional) {
    logits_.resize(batch.step.rows() * vocabulary);
    return program_->Download(plan_.buffer(logits).offset,
                              std::as_writable_bytes(std::span(logits_)));
  }
  logits_.resize(batch.step.outputs.size() * vocabulary);
  for (const auto& [job, claim] : batch.members) {
    if (claim.outputs == 0 || !job->reads_logits()) continue;
    const size_t first = claim.first_output * vocabulary;
    const std::span rows = std::span(logits_).subspan(first, claim.outputs * vocabulary);
    RETURN_IF_ERROR(program_->Download(plan_.buffer(logits).offset + first * sizeof(float),
                                       std::as_writable_bytes(rows)));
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
