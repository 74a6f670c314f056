#include "tools/hub/vetting.h"

#include <fcntl.h>

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "isofuse/model.h"
#include "tools/common/descriptor.h"
#include "tools/hub/http.h"

namespace isofuse::tools::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFirstGuessBytes = size_t{64} << 10;
constexpr size_t kMaxHeaderBytes = size_t{256} << 20;

// What the library has against `model`, which lies in `folder`, with that left out.
std::optional<Error> Objection(const fs::path& model, const fs::path& folder) {
  const Result<MemoryEstimate> estimate = Model::Estimate(model, {.backend = "cpu", .threads = 1});
  // An assistant can only be judged beside its model.
  if (estimate || absl::StrContains(estimate.error().message(), ": is an assistant"))
    return std::nullopt;
  return Error(estimate.error().code(),
               absl::StrReplaceAll(estimate.error().message(), {{folder.string() + "/", ""}}));
}

void FetchStart(const Settings& settings, const RemoteFile& file, size_t size,
                const fs::path& path) {
  fs::create_directories(path.parent_path());
  Retry(settings, [&] {
    const Descriptor copy(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), path);
    size_t written = 0;
    Get(settings, file.url, 0, [&](std::string_view piece) {
      copy.Write(piece);
      return (written += piece.size()) < size;
    });
  });
}

}  // namespace

void VetFolder(const fs::path& snapshot) {
  const std::optional<Error> objection = Objection(snapshot, snapshot);
  if (objection && objection->message().starts_with("config.json: ")) throw Failure(*objection);
}

void VetGguf(Remote& remote, const std::vector<std::string>& parts) {
  std::string name = fs::temp_directory_path() / "run-model-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw SystemFailure("cannot create " + name);
  const fs::path folder = name;
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };

  std::optional<Error> to_header;
  for (size_t size = kFirstGuessBytes; size <= kMaxHeaderBytes; size *= 4) {
    for (const std::string& part : parts) {
      FetchStart(remote.settings(), remote.Describe(part), size, folder / part);
    }
    to_header = Objection(folder / parts.front(), folder);
    if (!to_header) return;
    if (!absl::StrContains(to_header->message(), "inside its GGUF header")) break;
  }
  // Holes stand in for the weights. An objection that appears only now may be to their zeros.
  for (const std::string& part : parts) fs::resize_file(folder / part, remote.Describe(part).size);
  const std::optional<Error> to_whole = Objection(folder / parts.front(), folder);
  if (to_whole && (to_whole->code() == ErrorCode::kUnsupported ||
                   to_whole->message() == to_header->message())) {
    throw Failure(*to_whole);
  }
}

}  // namespace isofuse::tools::hub
