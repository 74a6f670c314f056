// A session in a file. All numbers are little-endian.
//
//   8 bytes  "isofuse" and the byte 0x1a
//   uint32   the version, 1
//   uint32   the size of the description
//   uint64   the size of the whole file
//   uint64   the XXH3 checksum of all that follows
//   the description, a FlatBuffer (snapshot.fbs)
//   the cache pages of the first tokens, as the back end lays them out
//
// The pages only save time: where they are of no use, the tokens are computed again.
#pragma once

#include <filesystem>
#include <vector>

#include "engine/session_impl.h"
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
