#include "tools/hub/cache.h"

#include <unistd.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tools/hub/download.h"
#include "tools/hub/names.h"

namespace isofuse::hub {
namespace {

namespace fs = std::filesystem;

// A new name beside `path`. What is made there and renamed appears whole or not at all.
fs::path DraftOf(const fs::path& path) {
  fs::create_directories(path.parent_path());
  fs::path draft = absl::StrCat(path.string(), ".", gettid(), ".tmp");
  fs::remove(draft);
  return draft;
}

}  // namespace

Cache::Cache(const fs::path& root, const std::string& repository)
    : folder_(root / ("models--" + absl::StrReplaceAll(repository, {{"/", "--"}}))),
      locks_(root / ".locks" / folder_.filename()) {}

std::optional<std::string> Cache::ReadMainCommit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  if (!IsHex(commit, kSha1Digits)) return std::nullopt;
  return commit;
}

absl::Status Cache::WriteMainCommit(const std::string& commit) const {
  const fs::path path = folder_ / "refs/main";
  const fs::path draft = DraftOf(path);
  if (!(std::ofstream(draft) << commit << std::flush)) {
    fs::remove(draft);
    return absl::InternalError("cannot write " + path.string());
  }
  fs::rename(draft, path);
  return absl::OkStatus();
}

fs::path Cache::Snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

bool Cache::IsMarkedAbsent(const std::string& commit, const std::string& name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void Cache::MarkAbsent(const std::string& commit, const std::string& name) const {
  const fs::path path = folder_ / ".no_exist" / commit / name;
  fs::create_directories(path.parent_path());
  const std::ofstream empty(path);  // If this fails, the hub is asked again next time.
}

absl::Status Cache::Add(const std::string& commit, const RemoteFile& file,
                        const std::string& token) const {
  const fs::path blob = folder_ / "blobs" / file.hash;
  RETURN_IF_ERROR(Download(file, token, blob, locks_ / (file.hash + ".lock")));
  const fs::path link = Snapshot(commit) / file.name;
  const fs::path draft = DraftOf(link);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), draft);
  fs::rename(draft, link);
  return absl::OkStatus();
}

}  // namespace isofuse::hub
