#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/contract/step.h"
#include "engine/scheduler/job.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/state/sequence_state.h"
#include "graph/plan/plan.h"
#include "isofuse/model.h"

namespace isofuse {

// A step, and whom it is for.
struct Batch {
  struct Member {
    std::shared_ptr<Job> job;
    Job::Claim claim;
  };

  Step step;
  std::vector<Member> members;         // One for each run.
  const Encoding* encoding = nullptr;  // If that is what the step does. Its member owns it.
  std::vector<float> token_inputs;     // Those of the members, one after another.
  bool reads_logits = false;
  // No step may follow until this one is delivered: it would overwrite logits that are to be read,
  // or leave out jobs that do not know yet how they go on.
  bool awaited = false;
  bool lacks_adjustments = false;
  std::vector<std::vector<Prediction>> predictions;  // By member, once the step has run.
};

// What the jobs of the next step ask of the proposer.
struct Inquiries {
  std::vector<std::shared_ptr<Job>> jobs;
  std::vector<Proposer::Inquiry> each;  // By job.
};

// Decides what goes into each step and who gets the cache. It knows of neither threads nor devices.
//
// Pages go to jobs by age: a job may take them from idle sequences and from younger jobs, which
// then wait and compute their tokens again. The cache holds any one sequence whole, so the oldest
// job always gets on. Rows go to the shortest backlog first, so decoding never waits for a prompt.
// A bidirectional graph takes whole sequences, the oldest first.
class Batcher {
 public:
  // Without a proposer, nothing is guessed.
  Batcher(const Plan& plan, const Proposer* proposer);

  StateStore& store() { return store_; }

  // An empty state, which lasts until it is closed.
  SequenceState& Open(CacheScope scope);
  void Close(SequenceState& state);

  // A state that has no job is idle: it may be evicted, after those that fell idle before it.
  void MarkIdle(SequenceState& state);

  // Evicts whoever it must until `reserve` succeeds, for a state that is neither idle nor a job's.
  // False if the cache is too small.
  bool MakeRoom(absl::FunctionRef<bool()> reserve) { return MakeRoom(reserve, 0); }

  void Start(const std::shared_ptr<Job>& job);

  // Ends a job whose sequence has come to hold `length` of its tokens. It cannot fail.
  void Finish(Job& job, int length);

  // For the jobs whose guesses would be worth checking in the next step.
  Inquiries Inquire();

  // The next step, which has no runs if no job can join one. At most one may be in flight, and
  // not one that is awaited or lacks adjustments.
  Batch Gather();

  // Hands over the batch's predictions or, from a bidirectional graph, the row of `logits` that
  // each token has. The step and its guesses took `seconds`.
  void Deliver(Batch& batch, std::span<const float> logits, double seconds);

  // Forgets all state and all steps in flight. Jobs compute again what they need. Takes no memory.
  void Restart();

  ModelStatistics statistics() const;

 private:
  struct Sequence : SequenceState {
    using SequenceState::SequenceState;

    std::list<Sequence>* list = nullptr;
    std::list<Sequence>::iterator place;
    Odds odds;         // As its last job left them.
    int64_t turn = 0;  // The last that it had, of those that TakeTurns gave.
  };

  static void Move(SequenceState& state, std::list<Sequence>& to);
  std::vector<std::shared_ptr<Job>> Admit();
  void TakeTurns(std::vector<std::shared_ptr<Job>>& waiting);
  Batch GatherWhole(std::span<const std::shared_ptr<Job>> waiting);
  Batch EncodeFor(const std::shared_ptr<Job>& job);
  bool MakeRoom(absl::FunctionRef<bool()> reserve, size_t first_younger);
  SequenceState* FindVictim(size_t first_younger);
  void Share(const Job& job);
  int CountRunning() const;
  int GuessesFor(const Job& job, int sequences) const;
  bool HingesOnGuesses(const Batch& batch) const;

  const Plan& plan_;
  const Proposer* const proposer_;
  const GuessPolicy policy_;
  StepSizer sizer_;
  int64_t turns_ = 0;
  StateStore store_;
  std::list<Sequence> idle_;                // The longest idle first.
  std::list<Sequence> others_;              // Those that have a job, or nothing to give up.
  std::vector<std::shared_ptr<Job>> jobs_;  // The oldest first.
  ModelStatistics counts_;
};

}  // namespace isofuse
