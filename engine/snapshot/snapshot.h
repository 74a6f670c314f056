// A session in a file. All numbers are little-endian.
//
//   8 bytes  "isofuse" and the byte 0x1a
//   uint32   the version: 2, or 1 in older files, whose description has fewer fields
//   uint32   the size of the description
//   uint64   the size of the whole file
//   uint64   the XXH3 checksum of all that follows
//   the description, a FlatBuffer (snapshot.fbs)
//   the cache pages of the first tokens, as the back end lays them out
//
// The pages only save time: where they are of no use, the tokens are computed again.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "absl/functional/function_ref.h"
#include "engine/snapshot/description.h"
#include "graph/status.h"
#include "models/files/mapped_file.h"

namespace isofuse {

struct Snapshot {
  MappedFile file;
  SnapshotDescription description;
  std::span<const std::byte> cache;  // Within `file`.
};

absl::StatusOr<Snapshot> ReadSnapshot(const std::filesystem::path& path);

using ByteSink = absl::FunctionRef<absl::Status(std::span<const std::byte>)>;

// Replaces an earlier snapshot whole or not at all, and no other file unless it is empty.
absl::Status WriteSnapshot(const std::filesystem::path& path,
                           const SnapshotDescription& description,
                           absl::FunctionRef<absl::Status(ByteSink)> write_cache);

}  // namespace isofuse
