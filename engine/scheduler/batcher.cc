#include "engine/scheduler/batcher.h"

#include <algorithm>
#include <new>
#include <utility>

#include "graph/arithmetic.h"
#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

// While anyone decodes, prompts get one part in this many of a step, to keep steps short.
constexpr int kPromptShare = 4;

}  // namespace

Batcher::Batcher(const Plan& plan, const Proposer* proposer)
    : plan_(plan),
      proposer_(proposer),
      policy_(plan, proposer != nullptr ? proposer->costs() : GuessCosts()),
      sizer_(std::min(plan.limits.tokens, plan.limits.outputs)),
      store_(plan) {}

SequenceState& Batcher::Open(CacheScope scope) {
  const auto place = others_.emplace(others_.end(), store_, std::move(scope));
  place->list = &others_;
  place->place = place;
  return *place;
}

void Batcher::Close(SequenceState& state) {
  const auto& sequence = static_cast<Sequence&>(state);
  sequence.list->erase(sequence.place);
}

void Batcher::Move(SequenceState& state, std::list<Sequence>& to) {
  auto& sequence = static_cast<Sequence&>(state);
  to.splice(to.end(), *std::exchange(sequence.list, &to), sequence.place);
}

void Batcher::MarkIdle(SequenceState& state) { Move(state, state.empty() ? others_ : idle_); }

void Batcher::Start(const std::shared_ptr<Job>& job) {
  jobs_.push_back(job);
  Move(job->state(), others_);
  job->Begin(static_cast<Sequence&>(job->state()).odds.ForNextReply());
}

void Batcher::Finish(Job& job, int length) {
  job.Abandon(length);
  auto& state = static_cast<Sequence&>(job.state());
  state.odds = job.odds();
  try {
    state.Share(job.shareable().first(std::min<size_t>(state.length(), job.shareable().size())));
  } catch (const std::bad_alloc&) {
    state.Clear();  // Without memory to index the cache, do without it.
  }
  MarkIdle(state);
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& other) { return other.get() == &job; });
}

// Those that wait for room in the cache take no part in steps.
int Batcher::CountRunning() const {
  return static_cast<int>(std::ranges::count_if(jobs_, [](const std::shared_ptr<Job>& job) {
    return job->lacks_guesses() || (job->active() && !job->state().empty());
  }));
}

int Batcher::GuessesFor(const Job& job, int sequences) const {
  return std::min(job.GuessesWanted(policy_, sequences), store_.RoomForGuesses() / sequences);
}

Inquiries Batcher::Inquire() {
  Inquiries inquiries;
  if (std::ranges::none_of(jobs_, &Job::speculates)) return inquiries;
  const int sequences = CountRunning();
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (!job->lacks_guesses()) continue;
    const int count = GuessesFor(*job, sequences);
    if (count == 0) continue;
    Proposer::Inquiry inquiry = job->Inquire(count);
    if (plan_.graph.heads) inquiry.footing = job->FindFooting(counts_.steps, count);
    inquiries.jobs.push_back(job);
    inquiries.each.push_back(std::move(inquiry));
  }
  return inquiries;
}

Batch Batcher::Gather() {
  std::vector<std::shared_ptr<Job>> waiting = Admit();
  if (plan_.graph.bidirectional) return GatherWhole(waiting);
  // An encoder fills the device by itself. It goes first, so that its job can join the others.
  const auto unencoded = std::ranges::find_if(waiting, &Job::pending_encoding);
  if (unencoded != waiting.end()) return EncodeFor(*unencoded);

  std::ranges::stable_sort(waiting, {}, &Job::backlog);
  TakeTurns(waiting);
  const bool anyone_decodes = !waiting.empty() && waiting.front()->backlog() == 1;

  Batch batch;
  Room room = {plan_.limits.tokens, plan_.limits.outputs};
  int others = static_cast<int>(waiting.size());
  for (const std::shared_ptr<Job>& job : waiting) {
    if (room.rows == 0 || room.outputs == 0 || std::ssize(batch.members) == plan_.most_runs())
      break;
    if (anyone_decodes && job->backlog() > 1) {
      room.rows = std::min(room.rows, CeilDiv(plan_.limits.tokens, kPromptShare));
    }
    --others;
    Job::Claim claim = job->Join(batch.step, room, {room.rows - others, room.outputs - others});
    claim.step = counts_.steps + 1;
    room = {room.rows - claim.rows, room.outputs - claim.outputs};
    counts_.computed_tokens += claim.rows;
    batch.reads_logits |= claim.outputs > 0 && job->reads_logits();
    batch.members.push_back({job, std::move(claim)});
  }
  // Only now: sharing may release a page that this step writes, which no other run may then get.
  for (const std::shared_ptr<Job>& job : waiting) Share(*job);
  counts_.steps += waiting.empty() ? 0 : 1;
  batch.lacks_adjustments = batch.step.adjusted;
  batch.awaited = batch.reads_logits || HingesOnGuesses(batch);
  return batch;
}

// Leaves out those that ran last, if all only decode and a smaller step gives more tokens a second.
void Batcher::TakeTurns(std::vector<std::shared_ptr<Job>>& waiting) {
  if (!std::ranges::all_of(waiting, &Job::wants_one_row)) return;
  const int all = std::min(static_cast<int>(waiting.size()), sizer_.most_sequences());
  const int size = sizer_.Choose(all);
  if (size == all) return;
  const auto turn = [](const std::shared_ptr<Job>& job) -> int64_t& {
    return static_cast<Sequence&>(job->state()).turn;
  };
  std::ranges::stable_sort(waiting, {}, turn);
  waiting.resize(size);
  for (const std::shared_ptr<Job>& job : waiting) turn(job) = ++turns_;
}

// Whether a member has guesses in the step, or needs the step's token to get some for the next.
bool Batcher::HingesOnGuesses(const Batch& batch) const {
  if (proposer_ == nullptr) return false;
  const int sequences = static_cast<int>(batch.members.size());
  return std::ranges::any_of(batch.members, [&](const Batch::Member& member) {
    if (!member.claim.draft.empty()) return true;
    return !proposer_->runs_ahead() && member.claim.outputs > 0 &&
           GuessesFor(*member.job, sequences) > 0;
  });
}

Batch Batcher::GatherWhole(std::span<const std::shared_ptr<Job>> waiting) {
  Batch batch;
  batch.reads_logits = true;
  batch.awaited = true;
  int rows = 0;
  for (const std::shared_ptr<Job>& job : waiting) {
    if (job->backlog() > plan_.limits.tokens - rows) continue;
    batch.members.push_back({job, job->JoinWhole(batch.step, batch.token_inputs)});
    rows += batch.members.back().claim.rows;
  }
  counts_.computed_tokens += rows;
  counts_.steps += rows > 0 ? 1 : 0;
  return batch;
}

Batch Batcher::EncodeFor(const std::shared_ptr<Job>& job) {
  const Encoding* encoding = job->pending_encoding();
  const Value& input = plan_.graph[encoding->input];
  ++counts_.steps;
  return {.step = Step{.runs = {job->state().Encode()}, .entry = input.entry},
          .members = {{job, {.rows = input.shape.rows.fixed}}},
          .encoding = encoding};
}

// The jobs that have a backlog and the pages for all of it.
std::vector<std::shared_ptr<Job>> Batcher::Admit() {
  for (const std::shared_ptr<Job>& job : jobs_) job->NoticeCancellation();
  std::vector<std::shared_ptr<Job>> admitted;
  for (size_t age = 0; age < jobs_.size(); ++age) {
    const Job& job = *jobs_[age];
    if (!job.active()) continue;
    Share(job);
    if (!MakeRoom([&] { return job.state().Reserve(job.horizon()); }, age + 1)) break;
    if (job.backlog() > 0) admitted.push_back(jobs_[age]);
  }
  return admitted;
}

bool Batcher::MakeRoom(absl::FunctionRef<bool()> reserve, size_t first_younger) {
  while (!reserve()) {
    SequenceState* victim = FindVictim(first_younger);
    if (victim == nullptr) return false;
    Move(*victim, others_);
    victim->Clear();
    ++counts_.evictions;
  }
  return true;
}

SequenceState* Batcher::FindVictim(size_t first_younger) {
  if (!idle_.empty()) return &idle_.front();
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

void Batcher::Deliver(Batch& batch, std::span<const float> logits, double seconds) {
  const int sequences = static_cast<int>(batch.members.size());
  if (batch.step.rows() == sequences && std::ssize(batch.step.outputs) == sequences)
    sizer_.Observe(sequences, seconds);
  for (size_t member = 0; member < batch.members.size(); ++member) {
    const auto& [job, claim] = batch.members[member];
    if (plan_.graph.bidirectional) {
      const size_t width = plan_.graph.columns(plan_.graph.outputs.front());
      job->AcceptWhole(logits.subspan(claim.first_row * width, claim.rows * width));
    }
    if (claim.outputs == 0) continue;
    counts_.drafted_tokens += std::ssize(claim.draft);
    counts_.accepted_tokens += job->Accept(claim, batch.predictions[member], seconds);
  }
}

void Batcher::Restart() {
  while (!idle_.empty()) Move(idle_.front(), others_);
  for (Sequence& sequence : others_) sequence.Clear();
  for (PagePool& pool : store_.pools) pool.UnpublishAll();
  for (const std::shared_ptr<Job>& job : jobs_) job->Restart();
}

ModelStatistics Batcher::statistics() const {
  ModelStatistics statistics = counts_;
  for (size_t group = 0; group < store_.groups.size(); ++group) {
    if (store_.groups[group].fixed_rows > 0) continue;
    statistics.cache_tokens_in_use =
        std::max(statistics.cache_tokens_in_use, store_.pools[group].held() * kPageTokens);
  }
  return statistics;
}

}  // namespace isofuse
