#include "engine/scheduler/job.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backends/common/host_sampler.h"

namespace isofuse {
namespace {

// Bounds the work and memory spent on a reader that is slow or has lost interest.
constexpr size_t kMaxUnread = 32;

}  // namespace

Job::Job(JobSpec spec, SequenceState& state)
    : spec_(std::move(spec)), state_(state), asked_(spec_.first), answered_(spec_.first) {}

bool Job::active() const { return !finished_ && unread_.size() < kMaxUnread; }

int Job::horizon() const {
  // Nobody knows where the sequence goes on until a draft has been checked.
  if (drafting_) return state_.length();
  // A token that the device is still choosing can be fed back unseen.
  const bool feeds_back = asked_ == known() && !spec_.samples_on_host();
  return std::min(known() + (feeds_back ? 1 : 0), spec_.end);
}

std::span<const TokenId> Job::shareable() const {
  return std::span(spec_.tokens).first(std::min(asked_, known()));
}

Job::Claim Job::Join(Step& step, Room room, Room spare) {
  const int begin = state_.length();
  const int end = std::min({horizon(), begin + room.rows, asked_ + room.outputs});
  std::vector<TokenId> tokens;
  for (int position = begin; position < end; ++position) {
    tokens.push_back(position < known() ? spec_.tokens[position] : ChosenFor(last_output_));
  }

  Claim claim{.first_output = static_cast<int>(step.outputs.size())};
  if (spec_.speculate > 0 && end > asked_) {
    claim.draft = Draft({spare.rows - (end - begin), spare.outputs - 1});
    tokens.insert(tokens.end(), claim.draft.begin(), claim.draft.end());
    drafting_ = !claim.draft.empty();
  }

  const int first_row = step.rows();
  step.runs.push_back(state_.Extend(std::move(tokens)));
  for (; asked_ < state_.length(); ++asked_, ++claim.outputs) {
    Output output{.row = first_row + asked_ - begin, .sampling = spec_.sampling};
    if (asked_ + 1 < known()) output.forced = spec_.tokens[asked_ + 1];
    last_output_ = static_cast<int>(step.outputs.size());
    step.outputs.push_back(output);
  }
  return claim;
}

// Guesses at the positions after asked_, whose own token may still be on the device.
std::vector<TokenId> Job::Draft(Room spare) {
  const int most = std::min({spec_.speculate, spare.rows, spare.outputs, spec_.end - asked_ - 1});
  if (most <= 0) return {};
  const int unseen = asked_ + 1 - known();
  std::vector<TokenId> draft = drafter_.Guess(spec_.tokens, most + unseen);
  const int length = static_cast<int>(draft.size()) - unseen;
  if (length <= 0 || !state_.Reserve(asked_ + 1 + length)) return {};
  draft.erase(draft.begin(), draft.begin() + unseen);
  return draft;
}

int Job::Accept(const Claim& claim, std::span<const Choice> choices,
                std::span<const float> logits) {
  if (finished_) return 0;
  const size_t width = logits.size() / choices.size();
  int right = 0;
  for (size_t i = 0; i < choices.size() && !finished_; ++i) {
    const TokenId token = Record(choices[i], logits.subspan(i * width, width));
    if (i >= claim.draft.size()) continue;
    // Each draw is keyed by its position, so it is the very token that plain decoding gives.
    if (token != claim.draft[i]) break;
    ++right;
  }
  if (!claim.draft.empty() || finished_) {
    drafting_ = false;
    asked_ = answered_;
    state_.CutBack(answered_);
  }
  return right;
}

void Job::Resample(std::span<const float> logits, int position, Prediction& prediction) {
  std::vector<float> adjusted(logits.begin(), logits.end());
  if (spec_.adjuster) spec_.adjuster->Apply(adjusted);
  if (spec_.constraint) spec_.constraint->Apply(adjusted);
  const TokenId token = SampleOnHost(adjusted, {.sampling = spec_.sampling}, position).token;
  prediction.token.id = token;
  if (spec_.adjuster) spec_.adjuster->CountGenerated(token);
  if (!spec_.constraint) return;
  if (adjusted[token] == -std::numeric_limits<float>::infinity()) {
    prediction.json = JsonProgress::kStuck;
  } else if (spec_.constraint->Advance(token)) {
    prediction.json = JsonProgress::kComplete;
  }
}

TokenId Job::Record(const Choice& choice, std::span<const float> logits) {
  const int position = answered_++;
  Prediction prediction{.token = {choice.token, choice.logprob}};
  ScoredToken& token = prediction.token;
  token.top = TopAlternatives(logits, spec_.top_logprobs, choice.log_normalizer);
  if (spec_.keep_logits) prediction.logits.assign(logits.begin(), logits.end());
  if (spec_.samples_on_host()) {
    Resample(logits, position, prediction);
    token.logprob = logits[token.id] - choice.log_normalizer;
  }
  if (answered_ == known()) spec_.tokens.push_back(token.id);
  finished_ = answered_ == spec_.end || std::ranges::count(spec_.end_tokens, token.id) > 0 ||
              prediction.json != JsonProgress::kOpen;
  return unread_.emplace_back(std::move(prediction)).token.id;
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
