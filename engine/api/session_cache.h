// A session's cache, on its way to and from a snapshot.
#pragma once

#include "engine/api/session_impl.h"
#include "engine/snapshot/snapshot.h"

namespace isofuse {

absl::Status SaveCache(const Session::Impl& session, ByteSink sink);

// The session is new, and has the snapshot's tokens.
absl::Status RestoreCache(const Snapshot& snapshot, Session::Impl& session);

}  // namespace isofuse
