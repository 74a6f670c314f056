#include "engine/snapshot/snapshot.h"

#define XXH_STATIC_LINKING_ONLY  // Lets the streaming state live on the stack.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <system_error>

#include "engine/snapshot/atomic_file.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

constexpr std::array<char, 8> kMagic = {'i', 's', 'o', 'f', 'u', 's', 'e', '\x1a'};
constexpr uint32_t kVersion = 2;

struct Preamble {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t description_bytes = 0;
  uint64_t file_bytes = sizeof(Preamble);
  uint64_t checksum = 0;
};
static_assert(sizeof(Preamble) == 32 && std::endian::native == std::endian::little);

absl::StatusOr<Preamble> ReadPreamble(const MappedFile& file) {
  const size_t size = file.bytes().size();
  Preamble preamble;
  std::memcpy(&preamble, file.bytes().data(), std::min(size, sizeof(Preamble)));
  if (preamble.magic != kMagic) return FileError(file.path(), "not a session snapshot");
  if (preamble.version < 1 || preamble.version > kVersion) {
    return FileError(file.path(), "the snapshot is of version ", preamble.version,
                     ", and this build reads versions 1 to ", kVersion);
  }
  if (size < sizeof(Preamble) || size < preamble.file_bytes) {
    return FileError(file.path(), "the snapshot is truncated: it has ", size, " of ",
                     preamble.file_bytes, " bytes");
  }
  return preamble;
}

absl::Status CheckReplaceable(const std::filesystem::path& path) {
  std::error_code ignored;  // AtomicFile says what is wrong with any other path.
  if (!is_regular_file(path, ignored) || is_empty(path, ignored)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  if (file.text().starts_with({kMagic.data(), kMagic.size()})) {
    return absl::OkStatus();
  }
  return FileError(path, "is not a session snapshot, so it will not be replaced");
}

}  // namespace

absl::StatusOr<Snapshot> ReadSnapshot(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  ASSIGN_OR_RETURN(const Preamble preamble, ReadPreamble(file));
  const std::span<const std::byte> body = file.bytes().subspan(sizeof(Preamble));
  if (XXH3_64bits(body.data(), body.size()) != preamble.checksum) {
    return FileError(path, "the snapshot is damaged: its checksum does not match");
  }
  std::optional<SnapshotDescription> description;
  if (preamble.file_bytes == file.bytes().size() && preamble.description_bytes <= body.size()) {
    description = ParseDescription(body.first(preamble.description_bytes));
  }
  if (!description) return FileError(path, "the snapshot is damaged: its header is not valid");
  return Snapshot{file, *std::move(description), body.subspan(preamble.description_bytes)};
}

absl::Status WriteSnapshot(const std::filesystem::path& path,
                           const SnapshotDescription& description,
                           absl::FunctionRef<absl::Status(ByteSink)> write_cache) {
  RETURN_IF_ERROR(CheckReplaceable(path));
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

  const std::vector<std::byte> described = Serialise(description);
  RETURN_IF_ERROR(append(described));
  RETURN_IF_ERROR(write_cache(append));
  preamble.description_bytes = described.size();
  preamble.checksum = XXH3_64bits_digest(&checksum);
  RETURN_IF_ERROR(file.WriteAt(0, std::as_bytes(std::span(&preamble, 1))));
  return file.Commit();
}

}  // namespace isofuse
