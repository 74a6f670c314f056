#include "engine/scheduler/draft_model.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "engine/base/errors.h"
#include "graph/plan/reductions.h"

namespace isofuse {

// The draft's side of one of the model's jobs.
struct DraftModel::Sequence final : Notes {
  Sequence(Scheduler& owner, const CacheScope& scope)
      : scheduler(owner),
        state(*owner.WithBatcher([&](Batcher& batcher) { return &batcher.Open(scope); })) {}
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() override { scheduler.Close(state); }

  // How many of `tokens` are those that the state was computed for.
  int Confirmed(std::span<const TokenId> tokens) const {
    const auto wrong = std::ranges::mismatch(written, tokens.subspan(read)).in1;
    return read + static_cast<int>(wrong - written.begin());
  }

  Scheduler& scheduler;
  SequenceState& state;
  int read = 0;                  // The final tokens that its latest job began with,
  std::vector<TokenId> written;  // and what that added.
  std::shared_ptr<Job> job;      // From Start to Collect.
};

DraftModel::DraftModel(const Plan& plan, std::unique_ptr<Program> program, int vocabulary,
                       GuessCosts costs)
    : plan_(plan), vocabulary_(vocabulary), costs_(costs), scheduler_(plan, std::move(program)) {}

void DraftModel::Propose(std::span<Inquiry> inquiries) {
  // Everyone waits for the draft, so it reads long prompts over several rounds.
  int backlog_room = plan_.limits.tokens;
  for (Inquiry& inquiry : inquiries) {
    inquiry.failure = Catching([&] { return Start(inquiry, backlog_room); });
  }
  for (Inquiry& inquiry : inquiries) {
    inquiry.failure.Update(Catching([&] { return Collect(inquiry); }));
  }
}

// Leaves in `inquiry.count` how many guesses are to come.
absl::Status DraftModel::Start(Inquiry& inquiry, int& backlog_room) {
  const std::span<const TokenId> tokens = inquiry.tokens;
  const int known = static_cast<int>(tokens.size());
  if (known > plan_.graph.context) {
    return absl::OutOfRangeError("the sequence is longer than the draft's context");
  }
  if (!inquiry.notes) inquiry.notes = std::make_unique<Sequence>(scheduler_, inquiry.scope);
  auto& sequence = static_cast<Sequence&>(*inquiry.notes);
  if (std::ranges::max(tokens.subspan(std::min(sequence.read, known - 1))) >= vocabulary_) {
    return absl::OutOfRangeError("the sequence has a token that the draft lacks");
  }

  const int computed = scheduler_.WithBatcher([&](Batcher& batcher) {
    sequence.state.CutBack(std::min(sequence.Confirmed(tokens), known - 1));
    const absl::Cleanup evictable = [&] { batcher.MarkIdle(sequence.state); };
    sequence.state.Share(tokens.first(known - 1));
    return sequence.state.length();
  });
  const int reach = std::min(known, computed + kPageTokens + backlog_room);
  backlog_room -= std::max(reach - computed - kPageTokens, 0);
  // A page that guesses have filled would be sealed, and could then only be given up whole.
  const int room = std::min(kPageTokens - known % kPageTokens, plan_.graph.context - known + 1);
  inquiry.count = reach == known ? std::min(inquiry.count, room) : 0;

  sequence.read = reach;
  sequence.written.clear();
  JobSpec spec{.tokens = std::vector(tokens.begin(), tokens.begin() + reach),
               .first = reach - 1,
               .end = reach - 1 + std::max(inquiry.count, 1),
               .sampling = inquiry.sampling};
  spec.stop_token = inquiry.stop_token;
  sequence.job = std::make_shared<Job>(std::move(spec), sequence.state);
  scheduler_.WithBatcher([&](Batcher& batcher) { batcher.Start(sequence.job); });
  return absl::OkStatus();
}

absl::Status DraftModel::Collect(Inquiry& inquiry) {
  auto* const sequence = static_cast<Sequence*>(inquiry.notes.get());
  if (sequence == nullptr || !sequence->job) return absl::OkStatus();
  const std::shared_ptr<Job> job = std::move(sequence->job);
  const absl::Cleanup finish = [&] {
    scheduler_.Finish(*job, sequence->read + static_cast<int>(sequence->written.size()));
  };
  RETURN_IF_ERROR(inquiry.failure);
  if (inquiry.count == 0) return scheduler_.Next(*job).status();

  while (std::ssize(sequence->written) < inquiry.count) {
    ASSIGN_OR_RETURN(const Prediction prediction, scheduler_.Next(*job));
    const TokenId token = prediction.token.id;
    if (token >= vocabulary_) break;
    sequence->written.push_back(token);
    if (std::ranges::count(inquiry.end_tokens, token) > 0) break;
  }
  inquiry.guesses = sequence->written;
  return absl::OkStatus();
}

}  // namespace isofuse
