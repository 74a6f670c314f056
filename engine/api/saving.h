#pragma once

#include <filesystem>

#include "engine/api/session_impl.h"
#include "engine/text/conversation.h"
#include "graph/status.h"

namespace isofuse {

// `chat` is null unless the session is a chat's.
absl::Status SaveSnapshot(const std::filesystem::path& path, const Session::Impl& session,
                          const Conversation* chat);

// Fills a new session. If `chat` is not null, the snapshot must be a chat's.
absl::Status RestoreSnapshot(const std::filesystem::path& path, Session::Impl& session,
                             Conversation* chat);

}  // namespace isofuse
