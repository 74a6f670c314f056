#include "engine/api/session_cache.h"

#include "absl/cleanup/cleanup.h"
#include "graph/plan/reductions.h"
#include "models/files/errors.h"

namespace isofuse {

// Borrows the device for one page at a time, so that other sessions run while the disk is busy.
// They may evict this one meanwhile, which only means fewer pages.
absl::Status SaveCache(const Session::Impl& session, ByteSink sink) {
  std::vector<std::byte> bytes(session.model->blueprint.plan.page_bytes);
  for (size_t index = 0;; ++index) {
    bool found = false;
    RETURN_IF_ERROR(session.scheduler().WithDevice([&](Program& program, Batcher& /*batcher*/) {
      const std::span<const PageId> pages = session.state.sealed_pages();
      found = index < pages.size();
      return found ? program.DownloadPage(pages[index], bytes) : absl::OkStatus();
    }));
    if (!found) return absl::OkStatus();
    RETURN_IF_ERROR(sink(bytes));
  }
}

absl::Status RestoreCache(const Snapshot& snapshot, Session::Impl& session) {
  const std::span<const std::byte> pages = snapshot.cache;
  const size_t page_bytes = session.model->blueprint.plan.page_bytes;
  const size_t count = pages.size() / page_bytes;
  if (pages.size() % page_bytes != 0 || count * kPageTokens > session.tokens.size()) {
    return FileError(snapshot.file.path(),
                     "the snapshot is damaged: its cache does not fit its tokens");
  }
  const std::span<const TokenId> tokens = std::span(session.tokens).first(count * kPageTokens);
  return session.scheduler().WithDevice([&](Program& program, Batcher& batcher) -> absl::Status {
    absl::Cleanup discard = [&] { session.state.CutBack(0); };
    // The tokens fit the context, and the context fits the cache.
    batcher.Commandeer(session.state, static_cast<int>(tokens.size()));
    const TokenRun run = session.state.Extend({tokens.begin(), tokens.end()});
    for (size_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(program.UploadPage(run.pages[i], pages.subspan(i * page_bytes, page_bytes)));
    }
    session.state.Share(tokens);
    batcher.MarkIdle(session.state);
    std::move(discard).Cancel();
    return absl::OkStatus();
  });
}

}  // namespace isofuse
