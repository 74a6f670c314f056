#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/api/model_impl.h"
#include "engine/scheduler/job.h"
#include "engine/state/sequence_state.h"
#include "graph/status.h"
#include "isofuse/session.h"

namespace isofuse {

// The tokens belong to the session's thread; the state is shared with whichever thread drives.
struct Session::Impl {
  // Unless the model shares prefixes, `scope` gives way to a private one.
  explicit Impl(std::shared_ptr<Model::Impl> owner, CacheScope scope = PrivateScope());
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  Scheduler& scheduler() const { return *model->scheduler; }

  // Fails while a job is open.
  absl::Status CheckFree() const;

  // Whether the first `kept` tokens may be followed by `more`.
  absl::Status CheckSplice(size_t kept, std::span<const TokenId> more) const;

  // Keeps the first `kept` tokens and appends `more`, which may be part of them.
  absl::Status Splice(size_t kept, std::span<const TokenId> more);

  absl::Status Assign(std::span<const TokenId> all);

  // A session with the same tokens and scope, and as much of the state as can be shared.
  std::shared_ptr<Impl> Fork() const;

  const std::shared_ptr<Model::Impl> model;
  std::vector<TokenId> tokens;
  SequenceState& state;  // The batcher's.
  bool busy = false;
};

// The scope that a caller names; a private one if `name` is empty.
inline CacheScope ScopeCalled(const std::string& name) {
  return name.empty() ? PrivateScope() : NamedScope(name);
}

// A job on a session's state, for as long as this object lives. The session's tokens must always be
// a prefix of the job's; what was computed beyond them is forgotten at the end.
class OpenJob {
 public:
  OpenJob(Session::Impl& session, JobSpec spec);
  OpenJob(const OpenJob&) = delete;
  OpenJob& operator=(const OpenJob&) = delete;
  ~OpenJob();

  Job& job() const { return *job_; }
  absl::StatusOr<Prediction> Next();

 private:
  Session::Impl& session_;
  std::shared_ptr<Job> job_;
};

}  // namespace isofuse
