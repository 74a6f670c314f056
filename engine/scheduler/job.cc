#include "engine/scheduler/job.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/common/host_sampler.h"
#include "engine/sampling/steering.h"
#include "graph/plan/reductions.h"

namespace isofuse {
namespace {

// Bounds the work and memory spent on a reader that is slow or has lost interest.
constexpr size_t kMaxUnread = 32;

// A chat's next turn may rewrite the few tokens that open the answer.
constexpr int kAnswerOpening = 16;

}  // namespace

Job::Job(JobSpec spec, SequenceState& state)
    : spec_(std::move(spec)), state_(state), asked_(spec_.first), answered_(spec_.first) {}

void Job::Begin(Odds odds) {
  odds_ = odds;
  state_.CutBack(spec_.first);
  state_.ExpectReturnTo(known() - kAnswerOpening);
}

void Job::Fail(absl::Status cause) {
  if (!std::exchange(finished_, true)) failure_ = std::move(cause);
}

bool Job::active() const { return !finished_ && unread_.size() < kMaxUnread; }

int Job::horizon() const {
  // A token that the device is still choosing can be fed back unseen.
  const bool feeds_back = asked_ == known() && !spec_.chooser;
  return std::min(known() + (feeds_back ? 1 : 0), spec_.end);
}

std::span<const TokenId> Job::shareable() const {
  return std::span(spec_.tokens).first(std::min(asked_, known()));
}

int Job::GuessesWanted(const GuessPolicy& policy, int sequences) const {
  const int most = std::min(spec_.speculate, spec_.end - asked_ - 1);
  return spec_.rehearsal ? std::max(most, 0) : policy.Count(odds_, sequences, most);
}

// The first token never waits for guesses. Recurrent state may be up to a page behind.
bool Job::lacks_guesses() const {
  return speculates() && active() && guesses_.empty() && asked_ > spec_.first &&
         horizon() > asked_ && backlog() <= kPageTokens;
}

Proposer::Inquiry Job::Inquire(int count) {
  return {.notes = notes_,
          .tokens = spec_.tokens,
          .count = count + unseen(),
          .scope = state_.scope(),
          .sampling = spec_.sampling,
          .end_tokens = spec_.end_tokens,
          .stop_token = spec_.stop_token,
          .rehearsal = spec_.rehearsal};
}

std::optional<Proposer::Footing> Job::FindFooting(int64_t steps, int count) {
  if (choosing_step_ != steps || state_.length() != asked_) return std::nullopt;
  std::optional<std::vector<PageTable>> pages = state_.Lend(asked_ - 1, asked_ + count);
  if (!pages) return std::nullopt;
  return Proposer::Footing{choosing_output_, *std::move(pages)};
}

void Job::TakeAnswer(Proposer::Inquiry& inquiry) {
  if (!inquiry.failure.ok()) {
    spec_.speculate = 0;
    proposer_failure_ = inquiry.failure;
    notes_.reset();
  } else if (std::ssize(inquiry.guesses) > unseen()) {
    guesses_ = std::move(inquiry.guesses);
    guesses_.erase(guesses_.begin(), guesses_.begin() + unseen());
  }
}

Job::Claim Job::Join(Step& step, Room room, Room spare) {
  const int begin = state_.length();
  const int end = std::min({horizon(), begin + room.rows, asked_ + room.outputs});
  std::vector<TokenId> tokens;
  for (int position = begin; position < end; ++position) {
    tokens.push_back(position < known() ? spec_.tokens[position] : ChosenFor(last_output_));
  }

  Claim claim{.first_row = step.rows(),
              .first_position = begin,
              .first_output = static_cast<int>(step.outputs.size())};
  if (!guesses_.empty() && end > asked_) {
    claim.draft = SpendGuesses({spare.rows - (end - begin), spare.outputs - 1});
    tokens.insert(tokens.end(), claim.draft.begin(), claim.draft.end());
  }

  claim.rows = static_cast<int>(tokens.size());
  step.runs.push_back(state_.Extend(std::move(tokens)));
  for (; asked_ < state_.length(); ++asked_, ++claim.outputs) {
    Output output{.row = claim.first_row + asked_ - begin, .sampling = spec_.sampling};
    if (asked_ + 1 < known()) output.forced = spec_.tokens[asked_ + 1];
    if (spec_.top_logprobs <= kMaxAlternatives) output.alternatives = spec_.top_logprobs;
    step.adjusted |= spec_.steering != nullptr;
    last_output_ = static_cast<int>(step.outputs.size());
    step.outputs.push_back(output);
  }
  return claim;
}

std::vector<TokenId> Job::SpendGuesses(Room spare) {
  std::vector<TokenId> draft = std::exchange(guesses_, {});
  const int length = std::min({static_cast<int>(draft.size()), spare.rows, spare.outputs});
  draft.resize(state_.ReserveGuesses(asked_ + 1, length));
  return draft;
}

void Job::Adjust(const Claim& claim, std::span<Adjustment> adjustments) {
  if (!spec_.steering || interpreted_all_ || claim.outputs == 0) return;
  try {
    spec_.steering->Adjust(claim.draft, adjustments.subspan(claim.first_output, claim.outputs));
  } catch (const std::bad_alloc&) {
    interpreted_all_ = true;
  }
}

std::vector<Prediction> Job::Interpret(const Claim& claim, const StepResult& result,
                                       std::span<const float> logits) {
  std::vector<Prediction> predictions;
  try {
    for (int i = 0; i < claim.outputs && !interpreted_all_; ++i) {
      const int position = claim.first_position + claim.rows - claim.outputs + i;
      predictions.push_back(Predict(result, logits, claim.first_output + i, position));
      interpreted_all_ = IsLast(predictions.back(), position);
      // Each draw is keyed by its position, so it is the very token that plain decoding gives.
      if (i < std::ssize(claim.draft) && predictions.back().token.id != claim.draft[i]) break;
    }
  } catch (const std::bad_alloc&) {
    interpreted_all_ = true;
    predictions.clear();
  }
  return predictions;
}

Prediction Job::Predict(const StepResult& result, std::span<const float> logits, int output,
                        int position) {
  const Choice& choice = result.choices[output];
  const size_t width = reads_logits() ? logits.size() / result.choices.size() : 0;
  logits = logits.subspan(output * width, width);
  Prediction prediction{.token = {choice.token, choice.logprob}};
  ScoredToken& token = prediction.token;
  const auto report = [&](std::span<const RankedToken> ranked) {
    for (const auto& [id, logprob] : ranked) token.top.push_back({id, logprob});
  };
  if (spec_.top_logprobs > kMaxAlternatives) {
    report(RankOnHost(logits, spec_.top_logprobs, choice.log_normalizer));
  } else if (spec_.top_logprobs > 0) {
    report(std::span(result.alternatives).subspan(output * kMaxAlternatives, spec_.top_logprobs));
  }
  if (spec_.keep_logits) prediction.logits.assign(logits.begin(), logits.end());
  if (spec_.steering) prediction.progress = spec_.steering->Advance(choice);
  if (spec_.chooser) {
    std::vector<float> copy(logits.begin(), logits.end());
    const Pick pick = spec_.chooser->Choose(copy, spec_.sampling, position);
    prediction.progress = pick.progress;
    token.id = pick.token;
    token.logprob = logits[token.id] - choice.log_normalizer;
  }
  return prediction;
}

bool Job::IsLast(const Prediction& prediction, int position) const {
  return position + 1 == spec_.end || prediction.progress != Progress::kOpen ||
         std::ranges::count(spec_.end_tokens, prediction.token.id) > 0;
}

int Job::Accept(const Claim& claim, std::span<Prediction> predictions, double seconds) {
  if (finished_) return 0;
  try {
    if (predictions.empty()) throw std::bad_alloc();  // As it was in Adjust or Interpret.
    return RecordAll(claim, predictions, seconds);
  } catch (const std::bad_alloc&) {
    Fail(absl::ResourceExhaustedError(""));
    return 0;
  }
}

int Job::RecordAll(const Claim& claim, std::span<Prediction> predictions, double seconds) {
  const int drafted = static_cast<int>(claim.draft.size());
  predictions.front().proposer_failure = std::exchange(proposer_failure_, absl::OkStatus());
  if (drafted > 0)
    predictions.front().speculation = {.drafted = drafted, .rounds = 1, .seconds = seconds};
  int right = 0;
  for (Prediction& prediction : predictions) {
    if (right < drafted && prediction.token.id == claim.draft[right]) {
      prediction.speculation.accepted = 1;
      ++right;
    }
    const int position = answered_++;
    if (answered_ == known()) spec_.tokens.push_back(prediction.token.id);
    finished_ = IsLast(unread_.emplace_back(std::move(prediction)), position);
  }
  choosing_step_ = claim.step;
  choosing_output_ = claim.first_output + static_cast<int>(predictions.size()) - 1;
  odds_.Observe(drafted, right);
  if (drafted > 0 || finished_) {
    asked_ = answered_;
    state_.CutBack(answered_);
  }
  return right;
}

// No prediction counts as asked for, so no page is shared: each depends on the tokens after it.
Job::Claim Job::JoinWhole(Step& step, std::vector<float>& token_inputs) {
  Claim claim{.first_row = step.rows(), .rows = known()};
  token_inputs.insert(token_inputs.end(), spec_.token_inputs.begin(), spec_.token_inputs.end());
  step.runs.push_back(state_.Extend(spec_.tokens));
  return claim;
}

void Job::AcceptWhole(std::span<const float> rows) {
  if (finished_) return;
  unread_.push_back(Prediction{.logits = std::vector(rows.begin(), rows.end())});
  finished_ = true;
}

void Job::NoticeFault(const Claim& claim, int row) {
  const int index = row - claim.first_row;
  if (!claim.draft.empty() && index >= claim.rows - std::ssize(claim.draft)) {
    spec_.speculate = 0;  // It may only be the guess that is at fault.
    return;
  }
  Fail(absl::DataLossError(absl::StrCat(
      "at position ", claim.first_position + index,
      ", the model computed a number that is not finite, or one beyond attention's range of "
      "-65504 to 65504; its weights may be damaged")));
}

void Job::Restart() {
  asked_ = answered_;
  guesses_.clear();
}

void Job::Abandon(int length) {
  finished_ = true;
  state_.CutBack(length);
}

Prediction Job::TakePrediction() {
  Prediction prediction = std::move(unread_.front());
  unread_.pop_front();
  return prediction;
}

}  // namespace isofuse
