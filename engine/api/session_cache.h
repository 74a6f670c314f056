// A session's state, on its way to and from a snapshot. It is a uint32, the number of positions
// that it stands for, and then the pages that are needed to go on from there, group by group.
#pragma once

#include "engine/api/session_impl.h"
#include "engine/snapshot/snapshot.h"

namespace isofuse {

absl::Status SaveCache(const Session::Impl& session, ByteSink sink);

// The session is new, and has the snapshot's tokens.
absl::Status RestoreCache(const Snapshot& snapshot, Session::Impl& session);

}  // namespace isofuse
