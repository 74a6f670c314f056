#include "tools/hub/remote.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tools/common/text.h"
#include "tools/hub/http.h"

namespace isofuse::tools::hub {

Remote::Remote(Settings settings, std::string repository, const std::string& revision)
    : settings_(std::move(settings)), repository_(std::move(repository)) {
  if (!std::ranges::all_of(settings_.token, absl::ascii_isgraph)) {
    throw Failure("HF_TOKEN, or the token file, holds a character that no token has");
  }
  Ask("revision/" + EscapeUrl(revision), [&](const nlohmann::json& info) {
    commit_ = info.at("sha");
    for (const nlohmann::json& file : info.at("siblings")) names_.insert(file.at("rfilename"));
  });
  if (!IsHex(commit_, kSha1Digits)) throw Failure("the hub named no commit");
  if (IsHex(revision, kSha1Digits) && commit_ != revision) {
    throw Failure("the hub offered commit " + commit_ + " instead");
  }
}

RemoteFile Remote::Describe(const std::string& name) {
  if (!listed_.contains(name)) ListFolder(std::filesystem::path(name).parent_path());
  if (!listed_.contains(name)) throw Failure("the hub's listing leaves out " + name);
  RemoteFile file = listed_[name];
  // A gated repository lists its files to everyone, but hides the hashes.
  if (!IsHex(file.hash, kSha1Digits) && !IsHex(file.hash, kSha256Digits)) {
    throw Failure("the hub gives no hash for " + name +
                  "; a gated model needs an HF_TOKEN, or 'hf auth login'");
  }
  file.name = name;
  file.url = absl::StrCat(settings_.endpoint, "/", repository_, "/resolve/", commit_, "/",
                          EscapeUrl(name, "/"));
  return file;
}

void Remote::Ask(const std::string& question,
                 const std::function<void(const nlohmann::json&)>& take) const {
  constexpr int kMaxPages = 1000;
  std::string url = absl::StrCat(settings_.endpoint, "/api/models/", repository_, "/", question);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) throw Failure("the hub's answer has no end");
    std::string body;
    std::string next;
    Retry(settings_, [&] {
      body.clear();
      next = Get(settings_, url, 0, [&](std::string_view piece) {
        return body.append(piece).size() <= kMaxFileBytes;
      });
    });
    if (body.size() > kMaxFileBytes) throw Failure("the hub's answer is too long");
    const nlohmann::json page = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
    if (page.is_discarded()) throw Failure(url + " did not answer with JSON");
    take(page);
    url = next;
  }
}

void Remote::ListFolder(const std::string& folder) {
  const std::string suffix = folder.empty() ? "" : "/" + EscapeUrl(folder, "/");
  Ask("tree/" + commit_ + suffix, [&](const nlohmann::json& entries) {
    for (const nlohmann::json& entry : entries) {
      if (entry.at("type") != "file") continue;
      const nlohmann::json& stored = entry.contains("lfs") ? entry["lfs"] : entry;
      listed_[entry.at("path")] = {.size = stored.at("size"), .hash = stored.at("oid")};
    }
  });
}

}  // namespace isofuse::tools::hub
