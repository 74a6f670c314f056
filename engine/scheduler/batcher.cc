#include "engine/scheduler/batcher.h"

#include <algorithm>
#include <utility>

#include "graph/arithmetic.h"
#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

// While anyone decodes, prompts get one part in this many of a step, to keep steps short.
constexpr int kPromptShare = 4;

}  // namespace

Batcher::Batcher(const Limits& limits, bool share_prefixes)
    : limits_(limits), pool_(limits.pages, share_prefixes) {}

void Batcher::MarkIdle(SequenceState& state) {
  if (!state.empty()) idle_places_.emplace(&state, idle_.insert(idle_.end(), &state));
}

void Batcher::UnmarkIdle(const SequenceState& state) {
  if (const auto place = idle_places_.extract(&state)) idle_.erase(place.mapped());
}

void Batcher::Start(const std::shared_ptr<Job>& job) {
  jobs_.push_back(job);
  UnmarkIdle(job->state());
  job->state().CutBack(static_cast<int>(job->shareable().size()));
}

void Batcher::Finish(Job& job, int length) {
  job.Abandon(length);
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& other) { return other.get() == &job; });
  job.state().Share(job.shareable().first(job.state().length()));
  MarkIdle(job.state());
}

Batch Batcher::Gather() {
  std::vector<std::shared_ptr<Job>> waiting = Admit();
  std::ranges::stable_sort(waiting, {}, &Job::backlog);
  const bool anyone_decodes = !waiting.empty() && waiting.front()->backlog() == 1;

  Batch batch;
  Room room = {limits_.tokens, limits_.outputs};
  int others = static_cast<int>(waiting.size());
  for (const std::shared_ptr<Job>& job : waiting) {
    if (room.rows == 0 || room.outputs == 0) break;
    if (anyone_decodes && job->backlog() > 1) {
      room.rows = std::min(room.rows, CeilDiv(limits_.tokens, kPromptShare));
    }
    --others;
    Job::Claim claim = job->Join(batch.step, room, {room.rows - others, room.outputs - others});
    const int rows = static_cast<int>(batch.step.runs.back().tokens.size());
    room = {room.rows - rows, room.outputs - claim.outputs};
    counts_.computed_tokens += rows;
    if (claim.outputs == 0) continue;
    batch.reads_logits |= job->reads_logits();
    batch.members.push_back({job, std::move(claim)});
  }
  // Only now: sharing may release a page that this step writes, which no other run may then get.
  for (const std::shared_ptr<Job>& job : waiting) Share(*job);
  counts_.steps += waiting.empty() ? 0 : 1;
  return batch;
}

// The jobs that have a backlog and the pages for all of it.
std::vector<std::shared_ptr<Job>> Batcher::Admit() {
  for (const std::shared_ptr<Job>& job : jobs_) job->NoticeCancellation();
  std::vector<std::shared_ptr<Job>> admitted;
  for (size_t age = 0; age < jobs_.size(); ++age) {
    const Job& job = *jobs_[age];
    if (!job.active()) continue;
    Share(job);
    if (!Reserve(job.state(), job.horizon(), age + 1)) break;
    if (job.backlog() > 0) admitted.push_back(jobs_[age]);
  }
  return admitted;
}

bool Batcher::Reserve(SequenceState& state, int length, size_t first_younger) {
  while (!state.Reserve(length)) {
    SequenceState* victim = FindVictim(first_younger);
    if (victim == nullptr) return false;
    UnmarkIdle(*victim);
    victim->CutBack(0);
    ++counts_.evictions;
  }
  return true;
}

SequenceState* Batcher::FindVictim(size_t first_younger) const {
  if (!idle_.empty()) return idle_.front();
  SequenceState* youngest = nullptr;
  for (size_t age = 0; age < jobs_.size(); ++age) {
    const Job& job = *jobs_[age];
    if (job.state().empty()) continue;
    if (!job.active()) return &job.state();
    if (age >= first_younger) youngest = &job.state();
  }
  return youngest;
}

void Batcher::Share(const Job& job) { counts_.shared_tokens += job.state().Share(job.shareable()); }

void Batcher::Deliver(const Batch& batch, std::span<const Choice> choices,
                      std::span<const float> logits) {
  for (const auto& [job, claim] : batch.members) {
    const size_t width = job->reads_logits() ? logits.size() / choices.size() : 0;
    counts_.drafted_tokens += std::ssize(claim.draft);
    counts_.accepted_tokens +=
        job->Accept(claim, choices.subspan(claim.first_output, claim.outputs),
                    logits.subspan(claim.first_output * width, claim.outputs * width));
  }
}

ModelStatistics Batcher::statistics() const {
  ModelStatistics statistics = counts_;
  statistics.cache_tokens_in_use = pool_.held() * kPageTokens;
  return statistics;
}

}  // namespace isofuse
