// One repository's part of the Hugging Face cache:
//
//   blobs/<hash>                 a file's bytes
//   snapshots/<commit>/<name>    a link to its blob
//   refs/<revision>              the commit that every program uses
//   .isofuse/refs/<revision>     the commit that we use instead, and the shared one at that time
//   .isofuse/listings/<commit>   the names of all its files
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/hub/remote.h"

namespace isofuse::tools::hub {

// Methods throw std::filesystem::filesystem_error too.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  // Those that `revision` is known to have stood for, the preferred one first.
  std::vector<std::string> Commits(const std::string& revision) const;

  // Records what `revision` stands for now. Other programs find their files by the shared ref, so
  // one that exists moves only on an update, and only if they lose no file by that.
  void Point(const std::string& revision, const std::string& commit, bool update) const;

  std::filesystem::path Snapshot(const std::string& commit) const;
  // The files that the snapshot holds.
  FileNames Held(const std::string& commit) const;

  // The files that the commit has on the hub; none if they have not been written.
  FileNames ReadListing(const std::string& commit) const;
  void WriteListing(const std::string& commit, const FileNames& names) const;

  bool HasBlob(const RemoteFile& file) const { return exists(folder_ / "blobs" / file.hash); }
  // Downloads the file unless its blob is there, and links it into the snapshot.
  void Add(Remote& remote, const std::string& name) const;

 private:
  std::string SharedCommit(const std::string& revision) const;
  std::filesystem::path Draft() const;
  void Write(const std::filesystem::path& path, const std::string& text) const;

  std::filesystem::path folder_;
  std::filesystem::path own_;
  std::filesystem::path locks_;
};

}  // namespace isofuse::tools::hub
