#include "engine/api/session_cache.h"

#include <cstdint>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

using GroupPage = SequenceState::GroupPage;

size_t BytesFor(const Plan& plan, int length) {
  size_t bytes = 0;
  for (const StateGroup& group : plan.groups) {
    bytes += (length / kPageTokens - group.FirstPageFor(length)) * group.page_bytes;
  }
  return bytes;
}

}  // namespace

// Borrows the device for one page at a time, so that other sessions run while the disk is busy.
// They may evict this one meanwhile, which leaves the pages short.
absl::Status SaveCache(const Session::Impl& session, ByteSink sink) {
  const std::shared_ptr<Session::Impl> sealed = session.Fork();
  uint32_t length = 0;
  const std::vector<GroupPage> pages = session.scheduler().WithBatcher([&](Batcher& /*batcher*/) {
    length = sealed->state.length();
    return sealed->state.pages();
  });
  RETURN_IF_ERROR(sink(std::as_bytes(std::span(&length, 1))));
  std::vector<std::byte> bytes;
  for (const GroupPage& held : pages) {
    bytes.resize(session.model->blueprint.plan.groups[held.group].page_bytes);
    bool evicted = false;
    RETURN_IF_ERROR(session.scheduler().WithDevice([&](Program& program, Batcher& /*batcher*/) {
      evicted = sealed->state.empty();
      return evicted ? absl::OkStatus() : program.DownloadPage(held.group, held.page, bytes);
    }));
    if (evicted) break;
    RETURN_IF_ERROR(sink(bytes));
  }
  return absl::OkStatus();
}

absl::Status RestoreCache(const Snapshot& snapshot, Session::Impl& session) {
  const Plan& plan = session.model->blueprint.plan;
  uint32_t stored = UINT32_MAX;
  if (snapshot.cache.size() >= sizeof(stored))
    std::memcpy(&stored, snapshot.cache.data(), sizeof(stored));
  if (stored % kPageTokens != 0 || stored > session.tokens.size()) {
    return FileError(snapshot.file.path(),
                     "the snapshot is damaged: its cache does not fit its tokens");
  }
  const auto length = static_cast<int>(stored);
  std::span<const std::byte> bytes = snapshot.cache.subspan(sizeof(stored));
  if (bytes.size() != BytesFor(plan, length)) return absl::OkStatus();

  SequenceState& state = session.state;
  return session.scheduler().WithDevice([&](Program& program, Batcher& batcher) -> absl::Status {
    absl::Cleanup discard = [&] { state.Clear(); };
    if (!batcher.MakeRoom([&] { return state.Assume(length); })) return absl::OkStatus();
    for (const auto [group, page] : state.pages()) {
      const size_t size = plan.groups[group].page_bytes;
      RETURN_IF_ERROR(program.UploadPage(group, page, bytes.first(size)));
      bytes = bytes.subspan(size);
    }
    state.Share(std::span(session.tokens).first(length));
    batcher.MarkIdle(state);
    std::move(discard).Cancel();
    return absl::OkStatus();
  });
}

}  // namespace isofuse
