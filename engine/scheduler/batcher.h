#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backends/contract/step.h"
#include "engine/scheduler/job.h"
#include "engine/state/page_pool.h"
#include "engine/state/sequence_state.h"
#include "graph/plan/plan.h"
#include "isofuse/model.h"

namespace isofuse {

// A step, and whom its outputs are for.
struct Batch {
  struct Member {
    std::shared_ptr<Job> job;
    Job::Claim claim;
  };

  Step step;
  std::vector<Member> members;  // The jobs that have outputs.
  bool reads_logits = false;
};

// Decides what goes into each step and who gets the cache. It knows of neither threads nor devices.
//
// Pages go to jobs by age: a job may take them from idle sequences and from younger jobs, which
// then wait and compute their tokens again. The cache holds any one sequence whole, so the oldest
// job always gets on. Rows go to the shortest backlog first, so decoding never waits for a prompt.
class Batcher {
 public:
  Batcher(const Limits& limits, bool share_prefixes);

  PagePool& pool() { return pool_; }

  // A state that has no job is idle: it may be evicted, after those that fell idle before it.
  void MarkIdle(SequenceState& state);
  void UnmarkIdle(const SequenceState& state);

  // Reserves `length` positions for a state that is neither idle nor a job's, evicting whoever it
  // must. False if the cache is too small.
  bool Commandeer(SequenceState& state, int length) { return Reserve(state, length, 0); }

  void Start(const std::shared_ptr<Job>& job);

  // Ends a job whose sequence has come to hold `length` of its tokens.
  void Finish(Job& job, int length);

  // The next step, which has no runs if no job can join one. At most one may be in flight.
  Batch Gather();

  // `logits` has a row for each choice, of which only those of jobs that read logits are filled.
  void Deliver(const Batch& batch, std::span<const Choice> choices, std::span<const float> logits);

  ModelStatistics statistics() const;

 private:
  std::vector<std::shared_ptr<Job>> Admit();
  bool Reserve(SequenceState& state, int length, size_t first_younger);
  SequenceState* FindVictim(size_t first_younger) const;
  void Share(const Job& job);

  Limits limits_;
  PagePool pool_;
  std::vector<std::shared_ptr<Job>> jobs_;  // The oldest first.
  std::list<SequenceState*> idle_;          // The longest idle first.
  absl::flat_hash_map<const SequenceState*, std::list<SequenceState*>::iterator> idle_places_;
  ModelStatistics counts_;
};

}  // namespace isofuse
