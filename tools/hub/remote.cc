#include "tools/hub/remote.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "models/files/json.h"
#include "tools/hub/http.h"
#include "tools/hub/names.h"

namespace isofuse::hub {

absl::StatusOr<Remote> Remote::Open(const Settings& settings, const std::string& repository) {
  if (!std::ranges::all_of(settings.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("HF_TOKEN holds a character that no token has");
  }
  Remote remote;
  remote.settings_ = settings;
  remote.repository_ = repository;
  ASSIGN_OR_RETURN(const nlohmann::json info, remote.Ask("revision/main"));
  remote.commit_ = info.at("sha");
  if (!IsHex(remote.commit_, kSha1Digits)) return absl::DataLossError("the hub named no commit");
  for (const nlohmann::json& file : info.at("siblings")) remote.names_.insert(file.at("rfilename"));
  return remote;
}

absl::StatusOr<RemoteFile> Remote::Describe(const std::string& name) {
  if (!listed_.contains(name)) {
    RETURN_IF_ERROR(ListFolder(std::filesystem::path(name).parent_path()));
  }
  RemoteFile file = listed_[name];
  // A gated repository lists its files to everyone, but hides the hashes.
  if (!IsHex(file.hash, kSha1Digits) && !IsHex(file.hash, kSha256Digits)) {
    return absl::PermissionDeniedError(
        absl::StrCat("the hub gives no hash for ", name, "; a gated model needs an HF_TOKEN"));
  }
  file.name = name;
  file.url = absl::StrCat(settings_.endpoint, "/", repository_, "/resolve/", commit_, "/",
                          EscapePath(name));
  return file;
}

absl::StatusOr<nlohmann::json> Remote::Ask(const std::string& question) const {
  const std::string url =
      absl::StrCat(settings_.endpoint, "/api/models/", repository_, "/", question);
  std::string body;
  RETURN_IF_ERROR(Get(url, settings_.token, 0, [&](std::string_view piece) {
    body += piece;
    return body.size() <= kMaxTextFileBytes ? absl::OkStatus()
                                            : absl::DataLossError("the hub's answer is too long");
  }));
  nlohmann::json answer = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (answer.is_discarded()) return absl::DataLossError(url + " did not answer with JSON");
  return answer;
}

absl::Status Remote::ListFolder(const std::string& folder) {
  const std::string suffix = folder.empty() ? "" : "/" + EscapePath(folder);
  ASSIGN_OR_RETURN(const nlohmann::json entries, Ask("tree/" + commit_ + suffix));
  for (const nlohmann::json& entry : entries) {
    if (entry.at("type") != "file") continue;
    const nlohmann::json& stored = entry.contains("lfs") ? entry["lfs"] : entry;
    listed_[entry.at("path")] = {.size = stored.at("size"), .hash = stored.at("oid")};
  }
  return absl::OkStatus();
}

}  // namespace isofuse::hub
