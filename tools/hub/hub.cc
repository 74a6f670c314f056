#include "tools/hub/hub.h"

#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "models/files/errors.h"
#include "tools/hub/cache.h"
#include "tools/hub/names.h"
#include "tools/hub/needed_files.h"
#include "tools/hub/remote.h"

namespace isofuse::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScheme = "hf:";

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// What to make of a file that the cache neither holds nor marks as absent.
enum class Unknown { kIsAMiss, kIsAbsent };

std::optional<fs::path> FindCached(const Cache& cache, const ModelName& model, Need need,
                                   Unknown unknown) {
  const std::optional<std::string> commit = cache.ReadMainCommit();
  if (!commit) return std::nullopt;
  const fs::path snapshot = cache.Snapshot(*commit);
  const absl::StatusOr<fs::path> path =
      GatherFiles(model, need, snapshot, [&](const std::string& name) -> absl::StatusOr<bool> {
        if (fs::exists(snapshot / name)) return true;
        if (unknown == Unknown::kIsAbsent || cache.IsMarkedAbsent(*commit, name)) return false;
        return absl::NotFoundError(name);
      });
  if (!path.ok()) return std::nullopt;
  return *path;
}

std::string OfferGgufFiles(const Remote& remote) {
  constexpr size_t kMaxShown = 8;
  std::vector<std::string> shown;
  for (const std::string& name : remote.names()) {
    if (name.ends_with(".gguf") && shown.size() < kMaxShown) shown.push_back(Quoted(name));
  }
  if (shown.empty()) return "";
  return "; name a file as in hf:owner/repo/file.gguf, such as " + absl::StrJoin(shown, ", ");
}

absl::StatusOr<fs::path> Fetch(const Cache& cache, const ModelName& model, Need need,
                               const Settings& settings) {
  ASSIGN_OR_RETURN(Remote remote, Remote::Open(settings, model.repository));
  const fs::path snapshot = cache.Snapshot(remote.commit());
  absl::StatusOr<fs::path> path =
      GatherFiles(model, need, snapshot, [&](const std::string& name) -> absl::StatusOr<bool> {
        if (fs::exists(snapshot / name)) return true;
        if (!remote.names().contains(name)) {
          cache.MarkAbsent(remote.commit(), name);
          return false;
        }
        ASSIGN_OR_RETURN(const RemoteFile file, remote.Describe(name));
        RETURN_IF_ERROR(cache.Add(remote.commit(), file, settings.token));
        return true;
      });
  if (absl::IsNotFound(path.status())) {
    return absl::NotFoundError(absl::StrCat(path.status().message(), OfferGgufFiles(remote)));
  }
  // Last, so that a failed download leaves an older commit in use.
  if (path.ok()) RETURN_IF_ERROR(cache.WriteMainCommit(remote.commit()));
  return path;
}

absl::StatusOr<fs::path> Locate(const ModelName& model, Need need, const Settings& settings) {
  const Cache cache(settings.cache, model.repository);
  if (auto path = FindCached(cache, model, need, Unknown::kIsAMiss)) return *path;

  // Another program may have cached the required files without asking for the optional ones.
  const std::optional<fs::path> usable = FindCached(cache, model, need, Unknown::kIsAbsent);
  if (settings.offline) {
    if (usable) return *usable;
    return absl::NotFoundError("not in " + settings.cache.string() + ", and HF_HUB_OFFLINE is set");
  }
  absl::StatusOr<fs::path> fetched = Fetch(cache, model, need, settings);
  if (fetched.ok() || !usable) return fetched;
  std::fprintf(stderr, "Using the cached files of %s, which could not be checked: %s\n",
               model.repository.c_str(), std::string(fetched.status().message()).c_str());
  return *usable;
}

absl::StatusOr<fs::path> LocateWithoutThrowing(const ModelName& model, Need need,
                                               const Settings& settings) {
  try {
    return Locate(model, need, settings);
  } catch (const fs::filesystem_error& error) {
    return FileError(error.path1(), error.code().message());
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(absl::StrCat("unexpected JSON from the hub: ", error.what()));
  }
}

}  // namespace

Settings Settings::FromEnvironment() {
  const std::string home = Variable("HOME", ".");
  const std::string caches = Variable("XDG_CACHE_HOME", home + "/.cache");
  std::string cache =
      Variable("HF_HUB_CACHE", Variable("HF_HOME", caches + "/huggingface") + "/hub");
  if (cache.starts_with("~/")) cache.replace(0, 1, home);
  const std::string offline = absl::AsciiStrToLower(Variable("HF_HUB_OFFLINE"));
  return {
      .endpoint =
          std::string(absl::StripSuffix(Variable("HF_ENDPOINT", "https://huggingface.co"), "/")),
      .cache = cache,
      .token = std::string(absl::StripAsciiWhitespace(Variable("HF_TOKEN"))),
      .offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true",
  };
}

absl::StatusOr<fs::path> Resolve(std::string_view model, Need need, const Settings& settings) {
  if (!model.starts_with(kScheme)) return fs::path(model);
  ASSIGN_OR_RETURN(const ModelName name, ParseModelName(model.substr(kScheme.size())));
  absl::StatusOr<fs::path> path = LocateWithoutThrowing(name, need, settings);
  if (path.ok()) return path;
  return absl::Status(path.status().code(),
                      absl::StrCat("hf:", name.repository, ": ", path.status().message()));
}

}  // namespace isofuse::hub
