#pragma once

#include <deque>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "backends/contract/step.h"
#include "engine/sampling/logits.h"
#include "engine/sampling/schema/constraint.h"
#include "engine/scheduler/drafter.h"
#include "engine/state/sequence_state.h"
#include "isofuse/generation.h"

namespace isofuse {

// One call's worth of work: a prediction at each position in [first, end). Where `tokens` go on
// past a position, their next token is scored; where they do not, one is sampled and appended.
struct JobSpec {
  bool samples_on_host() const { return adjuster || constraint; }

  std::vector<TokenId> tokens;
  int first = 0;
  int end = 0;
  Sampling sampling;
  std::optional<LogitAdjuster> adjuster;
  std::optional<schema::Constraint> constraint;
  std::vector<TokenId> end_tokens;  // Sampling one of these ends the job early.
  int top_logprobs = 0;
  bool keep_logits = false;
  int speculate = 0;
  std::stop_token stop_token;
};

// Where a token leaves a job's constraint. If stuck, that allowed none, and the token is void.
enum class JsonProgress : uint8_t { kOpen, kComplete, kStuck };

// The token after one position.
struct Prediction {
  ScoredToken token;
  std::vector<float> logits;  // With keep_logits.
  JsonProgress json = JsonProgress::kOpen;
};

// The rows and outputs of a step that a job may take.
struct Room {
  int rows = 0;
  int outputs = 0;
};

// A job's progress. It asks for predictions by joining steps, and queues them for its reader, whom
// it may run ahead of.
class Job {
 public:
  // The outputs that a job has in one step.
  struct Claim {
    int first_output = 0;
    int outputs = 0;
    std::vector<TokenId> draft;  // The guess that each output but the last is checked against.
  };

  // `state` is for the job's tokens, and is not touched after Abandon.
  Job(JobSpec spec, SequenceState& state);

  SequenceState& state() const { return state_; }
  bool reads_logits() const {
    return spec_.keep_logits || spec_.top_logprobs > 0 || spec_.samples_on_host();
  }
  bool cancelled() const { return spec_.stop_token.stop_requested(); }

  // Whether it wants to get on. If not, its state may be taken away at no cost to anyone waiting.
  bool active() const;

  // Makes active() heed the stop token, which could otherwise change it in mid-decision.
  void NoticeCancellation() { finished_ |= cancelled(); }

  // The length that it could take its state to with the next step, if that had room.
  int horizon() const;
  int backlog() const { return horizon() - state_.length(); }

  // The tokens that are final, as far as no prediction needs them computed anew.
  std::span<const TokenId> shareable() const;

  // Adds what fits of its backlog to `step`. A draft may take the `spare` part of the room.
  Claim Join(Step& step, Room room, Room spare);

  // Takes the results of a claim; `logits` has a row for each choice if the job reads logits.
  // Returns how much of the draft was right.
  int Accept(const Claim& claim, std::span<const Choice> choices, std::span<const float> logits);

  // Ends the job and cuts its state back to `length`. Steps in flight are not waited for.
  void Abandon(int length);

  bool has_prediction() const { return !unread_.empty(); }
  Prediction TakePrediction();

 private:
  int known() const { return static_cast<int>(spec_.tokens.size()); }
  std::vector<TokenId> Draft(Room spare);
  void Resample(std::span<const float> logits, int position, Prediction& prediction);
  TokenId Record(const Choice& choice, std::span<const float> logits);

  JobSpec spec_;
  SequenceState& state_;
  int asked_;              // Predictions before this position are in flight or answered.
  int answered_;           // Those before this one are answered.
  int last_output_ = 0;    // Which output of its step the last one asked for is.
  bool drafting_ = false;  // Whether a draft is in flight.
  bool finished_ = false;
  Drafter drafter_;
  std::deque<Prediction> unread_;
};

}  // namespace isofuse
