#include "tools/hub/cache.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tools/common/failure.h"
#include "tools/hub/download.h"

namespace isofuse::tools::hub {
namespace {

namespace fs = std::filesystem;

void MoveInto(const fs::path& draft, const fs::path& path) {
  fs::create_directories(path.parent_path());
  fs::rename(draft, path);
}

}  // namespace

Cache::Cache(const fs::path& root, const std::string& repository)
    : folder_(root / ("models--" + absl::StrReplaceAll(repository, {{"/", "--"}}))),
      own_(folder_ / ".isofuse"),
      locks_(root / ".locks" / folder_.filename()) {}

std::vector<std::string> Cache::Commits(const std::string& revision) const {
  if (IsHex(revision, kSha1Digits)) return {revision};
  const std::string shared = SharedCommit(revision);
  if (shared.empty()) return {};
  std::string ours;
  std::string shared_then;
  std::ifstream(own_ / "refs" / revision) >> ours >> shared_then;
  if (!IsHex(ours, kSha1Digits)) return {shared};
  // A shared ref that has moved since is the newer of the two.
  return shared == shared_then ? std::vector{ours, shared} : std::vector{shared, ours};
}

void Cache::Point(const std::string& revision, const std::string& commit, bool update) const {
  if (revision == commit) return;
  const std::string shared = SharedCommit(revision);
  if (shared.empty() || (update && std::ranges::includes(Held(commit), Held(shared)))) {
    Write(folder_ / "refs" / revision, commit);
    fs::remove(own_ / "refs" / revision);
  } else if (shared != commit) {
    Write(own_ / "refs" / revision, commit + " " + shared);
  }
}

fs::path Cache::Snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

FileNames Cache::Held(const std::string& commit) const {
  FileNames names;
  const fs::path snapshot = Snapshot(commit);
  if (!fs::exists(snapshot)) return names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot)) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(snapshot));
  }
  return names;
}

FileNames Cache::ReadListing(const std::string& commit) const {
  FileNames names;
  std::ifstream listing(own_ / "listings" / commit);
  for (std::string name; std::getline(listing, name, '\0');) names.insert(name);
  return names;
}

void Cache::WriteListing(const std::string& commit, const FileNames& names) const {
  Write(own_ / "listings" / commit, absl::StrJoin(names, std::string(1, '\0')));
}

void Cache::Add(Remote& remote, const std::string& name) const {
  const fs::path link = Snapshot(remote.commit()) / name;
  if (fs::exists(link)) return;
  const RemoteFile file = remote.Describe(name);
  const fs::path blob = folder_ / "blobs" / file.hash;
  fs::create_directories(folder_ / "snapshots");  // Without it, the cache counts as corrupt.
  Download(remote.settings(), file, blob, locks_ / (file.hash + ".lock"));
  const fs::path draft = Draft();
  fs::create_symlink(blob.lexically_relative(link.parent_path()), draft);
  MoveInto(draft, link);
}

std::string Cache::SharedCommit(const std::string& revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return IsHex(commit, kSha1Digits) ? commit : "";
}

// An unused name. What is made there and moved appears whole or not at all.
fs::path Cache::Draft() const {
  fs::create_directories(own_);
  fs::path draft = own_ / absl::StrCat(gettid(), ".tmp");
  fs::remove(draft);
  return draft;
}

void Cache::Write(const fs::path& path, const std::string& text) const {
  const fs::path draft = Draft();
  if (!(std::ofstream(draft) << text << std::flush)) {
    throw SystemFailure("cannot write " + path.string());
  }
  MoveInto(draft, path);
}

}  // namespace isofuse::tools::hub
