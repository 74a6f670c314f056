#include "tools/hub/hub.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/str_replace.h"
#include "tools/common/console.h"
#include "tools/common/text.h"
#include "tools/hub/cache.h"
#include "tools/hub/needed_files.h"
#include "tools/hub/vetting.h"

namespace isofuse::tools::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScheme = "hf:";

class Locator {
 public:
  Locator(const ModelName& model, Need need, const Settings& settings)
      : model_(model), need_(need), settings_(settings), cache_(settings.cache, model.repository) {}

  fs::path Locate() const {
    if (!settings_.update) {
      for (const std::string& commit : cache_.Commits(model_.revision)) {
        if (auto whole = FindCached(commit, cache_.ReadListing(commit))) return *whole;
        if (auto usable = FindCached(commit, cache_.Held(commit))) return Complete(commit, *usable);
      }
    }
    if (settings_.offline) {
      throw Failure((settings_.update ? "an update takes the network"
                                      : "not in " + settings_.cache.string()) +
                    ", and HF_HUB_OFFLINE is set");
    }
    Remote remote(settings_, model_.repository, model_.revision);
    fs::path path = Fetch(remote);
    // Last, so that a failed download leaves an older commit in use.
    cache_.Point(model_.revision, remote.commit(), settings_.update);
    return path;
  }

 private:
  // The model, if the snapshot holds all that it needs of `names`.
  std::optional<fs::path> FindCached(const std::string& commit, FileNames names) const {
    const fs::path snapshot = cache_.Snapshot(commit);
    const auto expect = [&](const std::string& name) {
      if (!fs::exists(snapshot / name)) throw Failure(name + " is not cached");
    };
    try {
      return GatherFiles(model_, need_, {snapshot, std::move(names), expect});
    } catch (const Failure&) {
      return std::nullopt;
    }
  }

  // Another program may have cached the required files without asking for the optional ones.
  fs::path Complete(const std::string& commit, const fs::path& usable) const {
    if (settings_.offline || model_.is_gguf()) return usable;
    Settings impatient = settings_;
    impatient.retries = 0;
    try {
      // Not every mirror answers for a commit, so the revision is asked for first.
      Remote remote(impatient, model_.repository, model_.revision);
      if (remote.commit() != commit) remote = Remote(impatient, model_.repository, commit);
      return Fetch(remote);
    } catch (const std::exception& error) {
      Note("Using the cached files of " + model_.repository +
           ", which could not be checked: " + error.what());
      return usable;
    }
  }

  fs::path Fetch(Remote& remote) const {
    const fs::path snapshot = cache_.Snapshot(remote.commit());
    const auto obtain = [&](const std::string& name) { cache_.Add(remote, name); };
    const auto vet = [&](const std::vector<std::string>& parts) {
      if (parts.empty()) return VetFolder(snapshot);
      if (!cache_.HasBlob(remote.Describe(parts.front()))) VetGguf(remote, parts);
    };
    fs::path path = GatherFiles(model_, need_, {snapshot, remote.names(), obtain, vet});
    cache_.WriteListing(remote.commit(), remote.names());
    return path;
  }

  const ModelName& model_;
  Need need_;
  const Settings& settings_;
  Cache cache_;
};

// For one who gave a repository's name, or the address of its page, as a path.
void SuggestTheScheme(const std::string& path) {
  std::error_code ignored;
  if (fs::exists(*fs::path(path).begin(), ignored)) return;
  const std::string name = absl::StrReplaceAll(
      path, {{"https://huggingface.co/", ""}, {"/blob/main/", "/"}, {"/resolve/main/", "/"}});
  const std::optional<ModelName> model = ParseModelName(name);
  if (!model || model->repository.ends_with(".gguf")) return;
  throw Failure(path + ": no such file or folder; for the model on the hub, give hf:" + name);
}

}  // namespace

fs::path Resolve(const std::string& model, Need need, const Settings& settings) {
  if (!model.starts_with(kScheme)) {
    if (!model.empty()) SuggestTheScheme(model);
    return model;
  }
  const std::optional<ModelName> name = ParseModelName(model.substr(kScheme.size()));
  if (!name) {
    throw Failure("expected hf:owner/repo[@revision][:Q4_K_M or /file.gguf], not " + Quoted(model));
  }
  const std::string subject =
      "hf:" + name->repository + (name->revision == "main" ? "" : "@" + name->revision) + ": ";
  try {
    return Locator(*name, need, settings).Locate();
  } catch (const Failure& failure) {
    throw Failure(subject + failure.what(), failure.code());
  } catch (const fs::filesystem_error& error) {
    throw Failure(subject + error.path1().string() + ": " + error.code().message());
  } catch (const nlohmann::json::exception& error) {
    throw Failure(subject + "unexpected JSON from the hub: " + error.what());
  }
}

}  // namespace isofuse::tools::hub
