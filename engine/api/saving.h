#pragma once

#include <filesystem>
#include <vector>

#include "engine/api/session_impl.h"
#include "graph/status.h"
#include "isofuse/text_codec.h"

namespace isofuse {

// `messages` is null unless the session is a chat's.
absl::Status SaveSnapshot(const std::filesystem::path& path, const Session::Impl& session,
                          const std::vector<Message>* messages);

// Fills a new session. If `messages` is not null, the snapshot must be a chat's.
absl::Status RestoreSnapshot(const std::filesystem::path& path, Session::Impl& session,
                             std::vector<Message>* messages);

}  // namespace isofuse
