#include "tools/cli/models.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/hub/hub.h"

namespace isofuse::tools::cli {
namespace {

std::filesystem::path Locate(const std::string& name, const Arguments& arguments, hub::Need need) {
  hub::Settings settings = hub::Settings::FromEnvironment();
  settings.update = arguments.update;
  return hub::Resolve(name, need, settings);
}

template <typename Loaded>
Loaded LoadWithProgress(const Arguments& arguments) {
  constexpr int kPercent = 100;
  const std::filesystem::path path = LocateModel(arguments);
  const Progress progress(kPercent);
  LoadOptions options = LoadOptionsOf(arguments);
  if (!arguments.verbose) {
    options.on_progress = [&](double done) { progress.Show(static_cast<size_t>(done * kPercent)); };
  }
  Loaded loaded = Must(Loaded::Load(path, options));
  if (const std::string& line = loaded.info().placement; !line.empty() && !arguments.verbose) {
    Progress::Erase();
    Note(line);
  }
  return loaded;
}

}  // namespace

std::filesystem::path LocateModel(const Arguments& arguments) {
  return Locate(arguments.model, arguments, hub::Need::kWeights);
}

std::filesystem::path LocateTokenizer(const Arguments& arguments) {
  return Locate(arguments.model, arguments, hub::Need::kTokenizer);
}

LoadOptions LoadOptionsOf(const Arguments& arguments) {
  LoadOptions options = arguments.load;
  if (!options.draft.empty() && options.draft != "off" && options.draft != "mtp")
    options.draft = Locate(options.draft, arguments, hub::Need::kWeights);
  return options;
}

Model LoadModel(const Arguments& arguments) { return LoadWithProgress<Model>(arguments); }

SpeechModel LoadSpeechModel(const Arguments& arguments) {
  return LoadWithProgress<SpeechModel>(arguments);
}

std::string Describe(const Device& device) { return device.backend + ": " + device.name; }

int CacheFor(int sequences, int length) {
  // Each sequence holds whole pages, whose size divides this.
  constexpr int64_t kGrain = 256;
  const int64_t tokens = sequences * ((length + kGrain - 1) / kGrain * kGrain);
  if (!std::in_range<int>(tokens)) {
    throw Failure(absl::StrFormat("%d sequences of %d tokens are too many", sequences, length));
  }
  return static_cast<int>(tokens);
}

std::vector<TokenId> RandomTokens(const Model& model, int count, std::mt19937& random) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) {
    token = static_cast<TokenId>(random() % model.info().vocabulary_size);
  }
  return tokens;
}

}  // namespace isofuse::tools::cli
