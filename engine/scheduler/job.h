#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "backends/contract/adjustment.h"
#include "backends/contract/step.h"
#include "engine/sampling/chooser.h"
#include "engine/scheduler/guess_policy.h"
#include "engine/scheduler/proposer.h"
#include "engine/state/sequence_state.h"
#include "graph/status.h"
#include "isofuse/generation.h"

namespace isofuse {

struct Steering;

// What an entry point of fixed rows has to turn into a sequence's state before any token can run.
struct Encoding {
  ValueId input;
  std::vector<float> rows;
};

// One call's worth of work: a prediction at each position in [first, end). Where `tokens` go on
// past a position, their next token is scored; where they do not, one is sampled and appended.
//
// On a bidirectional graph, the positions are all those of `tokens`. They run in one step and make
// one prediction, whose `logits` are the graph's output for each in turn.
struct JobSpec {
  std::vector<TokenId> tokens;
  int first = 0;
  int end = 0;
  Sampling sampling;
  std::shared_ptr<Steering> steering;     // Null adjusts nothing.
  std::shared_ptr<TokenChooser> chooser;  // Null leaves the choice to the device.
  std::vector<TokenId> end_tokens;        // Sampling one of these ends the job early.
  int top_logprobs = 0;
  bool keep_logits = false;
  int speculate = 0;       // The most guesses in a step.
  bool rehearsal = false;  // For timing: make that many, as in ordinary text, however they fare.
  std::stop_token stop_token;
  std::shared_ptr<const Encoding> encoding;  // The same for all jobs on one state.
  std::vector<float> token_inputs;           // If a bidirectional graph has an input: its rows.
};

// The token after one position.
struct Prediction {
  ScoredToken token;
  std::vector<float> logits;  // With keep_logits.
  Progress progress = Progress::kOpen;
  Speculation speculation;        // What this token adds to the job's.
  absl::Status proposer_failure;  // Why nothing is guessed from here on, if that is news.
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
  // The rows and outputs that a job has in one step.
  struct Claim {
    int64_t step = 0;  // Its number.
    int first_row = 0;
    int rows = 0;
    int first_position = 0;
    int first_output = 0;
    int outputs = 0;
    std::vector<TokenId> draft;  // The guess that each output but the last is checked against.
  };

  // `state` is for the job's tokens, and is not touched after Abandon.
  Job(JobSpec spec, SequenceState& state);

  // Readies the state. Unlike the constructor, it needs the scheduler's lock.
  void Begin(Odds odds);

  SequenceState& state() const { return state_; }
  bool reads_logits() const {
    return spec_.keep_logits || spec_.top_logprobs > kMaxAlternatives || spec_.chooser;
  }
  bool cancelled() const { return spec_.stop_token.stop_requested(); }

  // Why it will make no more predictions, if that is a failure.
  const absl::Status& failure() const { return failure_; }
  void Fail(absl::Status cause);

  // What has to be encoded before it can join a step, or null.
  const Encoding* pending_encoding() const {
    return state_.encoded() ? nullptr : spec_.encoding.get();
  }

  // Whether it wants to get on. If not, its state may be taken away at no cost to anyone waiting.
  bool active() const;

  // Makes active() heed the stop token, which could otherwise change it in mid-decision.
  void NoticeCancellation() { finished_ |= cancelled(); }

  // The length that it could take its state to with the next step, if that had room.
  int horizon() const;
  int backlog() const { return horizon() - state_.length(); }
  bool wants_one_row() const { return backlog() == 1 && guesses_.empty(); }

  // The tokens that are final, as far as no prediction needs them computed anew.
  std::span<const TokenId> shareable() const;

  // Whether it may take guesses, and how many it would in a step of so many sequences.
  bool speculates() const { return spec_.speculate > 0; }
  int GuessesWanted(const GuessPolicy& policy, int sequences) const;
  const Odds& odds() const { return odds_; }

  // Whether its next step could check guesses, and it has none.
  bool lacks_guesses() const;

  // The inquiry refers to the job, and has to be answered before another step is delivered.
  Proposer::Inquiry Inquire(int count);
  // For draft heads, after so many steps. Nothing if the job was not in the last, or lacks room.
  std::optional<Proposer::Footing> FindFooting(int64_t steps, int count);
  void TakeAnswer(Proposer::Inquiry& inquiry);

  // Adds what fits of its backlog to `step`. Its guesses may take the `spare` part of the room.
  Claim Join(Step& step, Room room, Room spare);

  // These two are for the thread that drives, which calls them without the scheduler's lock, for
  // each claim in turn. They take all of a step's adjustments, results and logits. The predictions
  // end at the first wrong guess, and are none if the job is over or memory ran out.
  void Adjust(const Claim& claim, std::span<Adjustment> adjustments);
  std::vector<Prediction> Interpret(const Claim& claim, const StepResult& result,
                                    std::span<const float> logits);

  // Takes the predictions of a claim. Returns how much of the draft was right. Making and checking
  // that took `seconds`.
  int Accept(const Claim& claim, std::span<Prediction> predictions, double seconds);

  // Join and Accept for a bidirectional graph.
  Claim JoinWhole(Step& step, std::vector<float>& token_inputs);
  void AcceptWhole(std::span<const float> rows);

  // Takes the news that a row of its claim was faulty, in place of the results.
  void NoticeFault(const Claim& claim, int row);

  // Asks again for whatever is in flight, whose results will not come.
  void Restart();

  // Ends the job and cuts its state back to `length`. Steps in flight are not waited for.
  void Abandon(int length);

  bool has_prediction() const { return !unread_.empty(); }
  Prediction TakePrediction();

 private:
  int known() const { return static_cast<int>(spec_.tokens.size()); }
  int unseen() const { return asked_ + 1 - known(); }  // Tokens that are still being chosen.
  std::vector<TokenId> SpendGuesses(Room spare);
  Prediction Predict(const StepResult& result, std::span<const float> logits, int output,
                     int position);
  bool IsLast(const Prediction& prediction, int position) const;
  int RecordAll(const Claim& claim, std::span<Prediction> predictions, double seconds);

  JobSpec spec_;
  SequenceState& state_;
  int asked_;            // Predictions before this position are in flight or answered.
  int answered_;         // Those before this one are answered.
  int last_output_ = 0;  // Which output of its step the last one asked for is.
  bool finished_ = false;
  bool interpreted_all_ = false;  // The driver's, like the steering and the chooser.
  absl::Status failure_;
  std::deque<Prediction> unread_;

  Odds odds_;
  int64_t choosing_step_ = -1;  // The step and the output that chose its last token.
  int choosing_output_ = 0;
  std::unique_ptr<Proposer::Notes> notes_;
  std::vector<TokenId> guesses_;  // At the positions after asked_.
  absl::Status proposer_failure_;
};

}  // namespace isofuse
