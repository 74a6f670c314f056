#include "tools/hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>

#include <fstream>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tools/common/console.h"
#include "tools/common/descriptor.h"
#include "tools/hub/http.h"
#include "tools/hub/progress_bar.h"

namespace isofuse::tools::hub {
namespace {

namespace fs = std::filesystem;

Descriptor OpenToAppend(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return {open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), path};
}

// Held until the file closes.
Descriptor Lock(const fs::path& path, const std::string& name) {
  Descriptor file = OpenToAppend(path);
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) return file;
  Note("Waiting for another download of " + name);
  if (flock(file.number(), LOCK_EX) != 0) throw SystemFailure("cannot lock " + path.string());
  return file;
}

// Stops as soon as there is more than the hub said.
void AppendTheRest(const Settings& settings, const RemoteFile& file, const fs::path& partial) {
  const Descriptor output = OpenToAppend(partial);
  uint64_t size = fs::file_size(partial);
  const auto append = [&] {
    if (size >= file.size) return;
    ProgressBar progress(file.name, size, file.size);
    Get(settings, file.url, size, [&](std::string_view piece) {
      output.Write(piece);
      progress.Advance(piece.size());
      return (size += piece.size()) <= file.size;
    });
  };
  const auto attempt = [&] {
    try {
      append();
    } catch (const CannotResume&) {
      fs::resize_file(partial, size = 0);
      append();
    }
  };
  Retry(settings, attempt, size);
  output.Sync();
}

bool MatchesHash(const RemoteFile& file, const fs::path& path) {
  const bool is_git_blob = file.hash.size() == kSha1Digits;
  const std::shared_ptr<EVP_MD_CTX> digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(digest.get(), is_git_blob ? EVP_sha1() : EVP_sha256()) != 1) return false;
  if (is_git_blob) {
    const std::string header = absl::StrCat("blob ", file.size);
    EVP_DigestUpdate(digest.get(), header.c_str(), header.size() + 1);
  }
  std::ifstream input(path, std::ios::binary);
  std::string buffer(size_t{1} << 20, '\0');
  while (input.read(buffer.data(), buffer.size()).gcount() > 0) {
    EVP_DigestUpdate(digest.get(), buffer.data(), input.gcount());
  }
  unsigned size = 0;
  EVP_DigestFinal(digest.get(), reinterpret_cast<unsigned char*>(buffer.data()), &size);
  return absl::BytesToHexString({buffer.data(), size}) == file.hash;
}

}  // namespace

void Download(const Settings& settings, const RemoteFile& file, const fs::path& blob,
              const fs::path& lock) {
  const Descriptor turn = Lock(lock, file.name);
  if (fs::exists(blob)) return;
  const fs::path partial = blob.string() + ".incomplete";
  try {
    AppendTheRest(settings, file, partial);
  } catch (const Failure& failure) {
    const char* advice = failure.code() == ErrorCode::kSystem ? "; run again to resume" : "";
    throw Failure(absl::StrCat(file.name, ": ", failure.what(), advice));
  }
  if (!MatchesHash(file, partial)) {
    fs::remove(partial);
    throw Failure(file.name + ": what arrived does not match its hash");
  }
  fs::rename(partial, blob);
}

}  // namespace isofuse::tools::hub
