#include "tools/hub/download.h"

#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tools/hub/http.h"
#include "tools/hub/names.h"
#include "tools/hub/progress_bar.h"

namespace isofuse::hub {
namespace {

namespace fs = std::filesystem;

using Stream = std::shared_ptr<FILE>;

absl::Status WriteError(const fs::path& path) {
  const char* cause = std::strerror(errno);
  return absl::InternalError(absl::StrCat("cannot write ", path.string(), ": ", cause));
}

absl::StatusOr<Stream> OpenToAppend(const fs::path& path) {
  fs::create_directories(path.parent_path());
  FILE* stream = std::fopen(path.c_str(), "ae");
  if (stream == nullptr) return WriteError(path);
  return Stream(stream, std::fclose);
}

// Held until the stream closes.
absl::StatusOr<Stream> Lock(const fs::path& path, const std::string& name) {
  ASSIGN_OR_RETURN(Stream stream, OpenToAppend(path));
  if (flock(fileno(stream.get()), LOCK_EX | LOCK_NB) == 0) return stream;
  std::fprintf(stderr, "Waiting for another download of %s\n", name.c_str());
  if (flock(fileno(stream.get()), LOCK_EX) != 0) return WriteError(path);
  return stream;
}

absl::Status AppendTheRest(const RemoteFile& file, const std::string& token,
                           const fs::path& partial) {
  ASSIGN_OR_RETURN(const Stream stream, OpenToAppend(partial));
  uint64_t size = fs::file_size(partial);
  if (size < file.size) {
    ProgressBar progress(file.name, size, file.size);
    RETURN_IF_ERROR(Get(file.url, token, size, [&](std::string_view piece) {
      size += piece.size();
      if (size > file.size) return absl::DataLossError("longer than the hub said");
      progress.Advance(piece.size());
      const bool written = std::fwrite(piece.data(), 1, piece.size(), stream.get()) == piece.size();
      return written ? absl::OkStatus() : WriteError(partial);
    }));
  }
  const bool stored = std::fflush(stream.get()) == 0 && fsync(fileno(stream.get())) == 0;
  return stored ? absl::OkStatus() : WriteError(partial);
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

absl::Status Download(const RemoteFile& file, const std::string& token, const fs::path& blob,
                      const fs::path& lock) {
  ASSIGN_OR_RETURN(const Stream turn, Lock(lock, file.name));
  if (fs::exists(blob)) return absl::OkStatus();

  const fs::path partial = blob.string() + ".incomplete";
  absl::Status status = AppendTheRest(file, token, partial);
  if (absl::IsOutOfRange(status)) {
    fs::remove(partial);
    status = AppendTheRest(file, token, partial);
  }
  if (status.ok() && !MatchesHash(file, partial)) {
    status = absl::DataLossError("what arrived does not match its hash");
  }
  if (status.ok()) {
    fs::rename(partial, blob);
    return status;
  }
  if (absl::IsDataLoss(status)) fs::remove(partial);
  const char* advice = absl::IsUnavailable(status) ? "; run again to resume" : "";
  return {status.code(), absl::StrCat(file.name, ": ", status.message(), advice)};
}

}  // namespace isofuse::hub
