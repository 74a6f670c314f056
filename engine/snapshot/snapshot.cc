#include "engine/snapshot/snapshot.h"

#define XXH_STATIC_LINKING_ONLY  // Lets the streaming state live on the stack.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "engine/snapshot/atomic_file.h"
#include "graph/plan/reductions.h"
#include "models/files/errors.h"
#include "models/files/mapped_file.h"
#include "snapshot_generated.h"

namespace isofuse {
namespace {

constexpr std::array<char, 8> kMagic = {'i', 's', 'o', 'f', 'u', 's', 'e', '\x1a'};
constexpr uint32_t kVersion = 1;

struct Preamble {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t description_bytes = 0;
  uint64_t file_bytes = sizeof(Preamble);
  uint64_t checksum = 0;
};
static_assert(sizeof(Preamble) == 32 && std::endian::native == std::endian::little);

flatbuffers::DetachedBuffer Describe(const Session::Impl& session,
                                     const std::vector<Message>* messages) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<stored::Message>> turns;
  if (messages != nullptr) {
    for (const Message& message : *messages) {
      const auto role = builder.CreateString(message.role);
      const auto content = builder.CreateString(message.content);
      const auto fields_json = builder.CreateString(message.fields_json);
      turns.push_back(stored::CreateMessage(builder, role, content, fields_json));
    }
  }
  const Identity& identity = session.model->identity();
  builder.Finish(stored::CreateSessionDirect(builder, identity.model, identity.cache,
                                             &session.tokens,
                                             messages != nullptr ? &turns : nullptr));
  return builder.Release();
}

// Borrows the device for one page at a time, so that other sessions run while the disk is busy.
// They may evict this one meanwhile, which only means fewer pages.
absl::Status ForEachPage(const Session::Impl& session,
                         absl::FunctionRef<absl::Status(std::span<const std::byte>)> visit) {
  std::vector<std::byte> bytes(session.model->blueprint.plan.page_bytes);
  for (size_t index = 0;; ++index) {
    bool found = false;
    RETURN_IF_ERROR(session.scheduler().WithDevice([&](Program& program, Batcher& /*batcher*/) {
      const std::span<const PageId> pages = session.state.sealed_pages();
      found = index < pages.size();
      return found ? program.DownloadPage(pages[index], bytes) : absl::OkStatus();
    }));
    if (!found) return absl::OkStatus();
    RETURN_IF_ERROR(visit(bytes));
  }
}

struct Contents {
  const stored::Session* description;
  std::span<const std::byte> pages;
};

absl::StatusOr<Preamble> ReadPreamble(const MappedFile& file) {
  const size_t size = file.bytes().size();
  Preamble preamble;
  std::memcpy(&preamble, file.bytes().data(), std::min(size, sizeof(Preamble)));
  if (preamble.magic != kMagic) return FileError(file.path(), "not a session snapshot");
  if (preamble.version != kVersion) {
    return FileError(file.path(), "the snapshot is of version ", preamble.version,
                     ", and this build reads version ", kVersion);
  }
  if (size < sizeof(Preamble) || size < preamble.file_bytes) {
    return FileError(file.path(), "the snapshot is truncated: it has ", size, " of ",
                     preamble.file_bytes, " bytes");
  }
  return preamble;
}

absl::StatusOr<Contents> ReadContents(const MappedFile& file) {
  ASSIGN_OR_RETURN(const Preamble preamble, ReadPreamble(file));
  const std::span<const std::byte> body = file.bytes().subspan(sizeof(Preamble));
  if (XXH3_64bits(body.data(), body.size()) != preamble.checksum) {
    return FileError(file.path(), "the snapshot is damaged: its checksum does not match");
  }
  const auto* description = reinterpret_cast<const uint8_t*>(body.data());
  if (preamble.file_bytes != file.bytes().size() ||
      preamble.description_bytes > std::min<size_t>(body.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1) ||
      !flatbuffers::Verifier(description, preamble.description_bytes)
           .VerifyBuffer<stored::Session>(nullptr)) {
    return FileError(file.path(), "the snapshot is damaged: its header is not valid");
  }
  return Contents{stored::GetSession(description), body.subspan(preamble.description_bytes)};
}

absl::Status RestorePages(const MappedFile& file, std::span<const std::byte> pages,
                          Session::Impl& session) {
  const size_t page_bytes = session.model->blueprint.plan.page_bytes;
  const size_t count = pages.size() / page_bytes;
  if (pages.size() % page_bytes != 0 || count * kPageTokens > session.tokens.size()) {
    return FileError(file.path(), "the snapshot is damaged: its cache does not fit its tokens");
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

}  // namespace

absl::Status SaveSnapshot(const std::filesystem::path& path, const Session::Impl& session,
                          const std::vector<Message>* messages) {
  RETURN_IF_ERROR(session.CheckFree());
  AtomicFile file;
  RETURN_IF_ERROR(file.Open(path));
  Preamble preamble;
  XXH3_state_t checksum;
  XXH3_64bits_reset(&checksum);
  const auto append = [&](std::span<const std::byte> bytes) {
    XXH3_64bits_update(&checksum, bytes.data(), bytes.size());
    preamble.file_bytes += bytes.size();
    return file.WriteAt(preamble.file_bytes - bytes.size(), bytes);
  };

  const flatbuffers::DetachedBuffer description = Describe(session, messages);
  RETURN_IF_ERROR(append(std::as_bytes(std::span(description.data(), description.size()))));
  RETURN_IF_ERROR(ForEachPage(session, append));
  preamble.description_bytes = description.size();
  preamble.checksum = XXH3_64bits_digest(&checksum);
  RETURN_IF_ERROR(file.WriteAt(0, std::as_bytes(std::span(&preamble, 1))));
  return file.Commit();
}

absl::Status RestoreSnapshot(const std::filesystem::path& path, Session::Impl& session,
                             std::vector<Message>* messages) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  ASSIGN_OR_RETURN(const Contents contents, ReadContents(file));
  const stored::Session& description = *contents.description;
  const Identity& identity = session.model->identity();
  if (description.model_identity() != identity.model) {
    return FileError(path, "the snapshot is of another model");
  }
  if (messages != nullptr) {
    if (description.messages() == nullptr) {
      return FileError(path, "the snapshot holds only tokens, not a chat");
    }
    for (const stored::Message* turn : *description.messages()) {
      messages->push_back(
          {turn->role()->str(), turn->content()->str(), turn->fields_json()->str()});
    }
  }
  const std::span tokens(description.tokens()->data(), description.tokens()->size());
  if (const absl::Status fits = session.Assign(tokens); !fits.ok()) {
    return FileError(path, fits.message());
  }
  if (identity.cache == 0 || description.cache_identity() != identity.cache) {
    session.model->Log(LogLevel::kInfo, path.string(),
                       " is from another build, device or setting, so it will be computed again");
    return absl::OkStatus();
  }
  return RestorePages(file, contents.pages, session);
}

}  // namespace isofuse
