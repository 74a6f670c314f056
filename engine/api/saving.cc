#include "engine/api/saving.h"

#include <utility>

#include "engine/api/session_cache.h"
#include "models/files/errors.h"

namespace isofuse {

absl::Status SaveSnapshot(const std::filesystem::path& path, const Session::Impl& session,
                          const Conversation* chat) {
  RETURN_IF_ERROR(session.CheckFree());
  SnapshotDescription description = {session.model->identity(), session.tokens};
  if (chat != nullptr) description.chat = *chat;
  return WriteSnapshot(path, description, [&](ByteSink sink) { return SaveCache(session, sink); });
}

absl::Status RestoreSnapshot(const std::filesystem::path& path, Session::Impl& session,
                             Conversation* chat) {
  ASSIGN_OR_RETURN(Snapshot snapshot, ReadSnapshot(path));
  SnapshotDescription& description = snapshot.description;
  const Identity& identity = session.model->identity();
  if (description.identity.model != identity.model) {
    return FileError(path, "the snapshot is of another model or adapter");
  }
  if (chat != nullptr) {
    if (!description.chat) {
      return UnsupportedError(path, "the snapshot holds only tokens, not a chat");
    }
    *chat = *std::move(description.chat);
  }
  if (const absl::Status fits = session.Assign(description.tokens); !fits.ok()) {
    return FileError(path, fits.message());
  }
  if (identity.cache == 0 || description.identity.cache != identity.cache) {
    session.model->Log(LogLevel::kInfo, path.string(),
                       " is from another build, device or setting, so it will be computed again");
    return absl::OkStatus();
  }
  return RestoreCache(snapshot, session);
}

}  // namespace isofuse
