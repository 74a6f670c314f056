#include "models/retrieval_settings.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "models/files/json_tree.h"
#include "models/files/settings.h"

namespace isofuse {
namespace {

struct PoolingName {
  Pooling pooling;
  std::string_view mode;
  std::string_view flag;  // As older files have it.
};

constexpr auto kPoolingNames = std::to_array<PoolingName>({
    {Pooling::kFirst, "cls", "pooling_mode_cls_token"},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"},
    {Pooling::kMax, "max", "pooling_mode_max_tokens"},
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::kMeanByRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::kMeanByPosition, "weightedmean", "pooling_mode_weightedmean_tokens"},
});

enum class GgufPooling { kNone, kMean, kFirst, kLast, kRank };

// Calls read(settings), and gives the first error that it left in them.
absl::Status ReadSettingsFile(const std::filesystem::path& path, auto read) {
  ASSIGN_OR_RETURN(JsonTree json, ReadJsonFile(path, kMaxSettingsBytes));
  Settings settings(std::move(json), path);
  read(settings);
  return settings.status();
}

// A link to nothing counts, so that reading it reports the broken download.
bool IsPresent(const std::filesystem::path& path) {
  std::error_code error;
  return exists(symlink_status(path, error));
}

absl::Status ReadIfPresent(const std::filesystem::path& path, auto read) {
  return IsPresent(path) ? ReadSettingsFile(path, read) : absl::OkStatus();
}

void ReadPooling(Settings& settings, bool encoder, RetrievalSettings& model) {
  std::vector<std::string> modes;
  if (const nlohmann::json* named = settings.FindJson({"pooling_mode"})) {
    modes = named->is_string() ? std::vector{named->get<std::string>()}
                               : settings.FindList<std::string>("pooling_mode");
  } else {
    for (const PoolingName& name : kPoolingNames) {
      if (settings.Find<bool>({name.flag}).value_or(false)) modes.emplace_back(name.mode);
    }
  }
  if (modes.size() > 1)
    return settings.RefuseAsUnsupported("several kinds of pooling at once are not supported");
  const std::string mode = modes.empty() ? "mean" : modes[0];
  const auto* name = std::ranges::find(kPoolingNames, mode, &PoolingName::mode);
  if (name == kPoolingNames.end() || (!encoder && name->pooling != Pooling::kLast)) {
    return settings.RefuseAsUnsupported("the pooling ", Quoted(mode), " is not supported",
                                        encoder ? "" : " in a decoder (supported: lasttoken)");
  }
  model.ending = Ending::kStates;
  model.pooling = name->pooling;
  settings.Read({"include_prompt"}, model.pools_prompt);
}

void ReadVerdict(Settings& settings, RetrievalSettings& model) {
  const std::optional<int> yes = settings.Find<int>({"true_token_id"});
  if (!yes) return settings.Refuse("key \"true_token_id\" is missing");
  model.verdict = Verdict{*yes, settings.Find<int>({"false_token_id"})};
  model.has_pair_template = true;
}

absl::Status ReadModules(const std::filesystem::path& list, bool encoder,
                         RetrievalSettings& model) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(list, kMaxSettingsBytes));
  ASSIGN_OR_RETURN(const JsonTree modules, ParseJsonArray(text, list));
  bool pooled = false;
  for (const nlohmann::json& module : *modules) {
    if (!MemberOf(module, "type").is_string() || !MemberOf(module, "path").is_string())
      return FileError(list, "a module lacks its \"type\" or \"path\"");
    const auto type = module["type"].get<std::string>();
    const auto path = module["path"].get<std::string>();
    if (path.find('/') != path.npos || path == "..")
      return FileError(list, Quoted(path), " is not a name in this folder");
    const auto is = [&](std::string_view name) {
      return type.starts_with("sentence_transformers.") && type.substr(type.rfind('.') + 1) == name;
    };
    const std::filesystem::path config = list.parent_path() / path / "config.json";
    if (is("Pooling") && !std::exchange(pooled, true)) {
      RETURN_IF_ERROR(ReadSettingsFile(
          config, [&](Settings& settings) { ReadPooling(settings, encoder, model); }));
    } else if (is("Normalize") && pooled) {
      model.normalizes = true;
    } else if (is("LogitScore") && !encoder) {
      RETURN_IF_ERROR(
          ReadSettingsFile(config, [&](Settings& settings) { ReadVerdict(settings, model); }));
    } else if (!is("Transformer") || !path.empty()) {
      return UnsupportedError(list, "the module ", Quoted(type), " in ", Quoted(path),
                              " is not supported");
    }
  }
  return absl::OkStatus();
}

void ReadPrompts(Settings& settings, RetrievalSettings& model) {
  // sentence-transformers gives every model these two.
  model.prompts = {{"query", ""}, {"document", ""}};
  for (const std::string& name : settings.KeysOf("prompts")) {
    const nlohmann::json& prompt = MemberOf(*settings.FindJson({"prompts"}), name);
    if (prompt.is_string()) {
      model.prompts[name] = prompt.get<std::string>();
    } else if (!prompt.is_null()) {
      settings.Refuse("the prompt ", Quoted(name), " is not a string");
    }
  }
  if (const auto name = settings.Find<std::string>({"default_prompt_name"})) {
    if (!model.prompts.contains(*name)) settings.Refuse("there is no prompt ", Quoted(*name));
    model.default_prompt = model.prompts[*name];
  }
  settings.Read({"truncate_dim"}, model.dimensions);
}

void ReadEncoderHead(Settings& config, RetrievalSettings& model) {
  const std::vector<std::string> classes = config.FindList<std::string>("architectures");
  const bool scores = !classes.empty() && classes[0].ends_with("ForSequenceClassification");
  model.ending = scores ? Ending::kScores : Ending::kStates;
  model.pooling = scores ? Pooling::kFirst : Pooling::kMean;
  if (scores) model.verdict = Verdict();
}

void ReadTokenizerLimit(Settings& config, RetrievalSettings& model) {
  // It is 1e30 for no limit.
  const float limit = config.Find<float>({"model_max_length"}).value_or(0);
  if (limit >= 1 && limit < 1e9f) model.max_tokens = static_cast<int>(limit);
}

void ReadTransformerModule(Settings& config, RetrievalSettings& model) {
  model.max_tokens = config.Find<int>({"max_seq_length"}).value_or(model.max_tokens);
  config.Read({"do_lower_case"}, model.lowers);
  config.Read({"processing_kwargs/chat_template/add_generation_prompt"}, model.opens_turn);
  if (model.ending != Ending::kLogits && config.Has({"modality_config/message"}))
    config.RefuseAsUnsupported("embedding through a chat template is not supported");
}

}  // namespace

absl::StatusOr<RetrievalSettings> ReadRetrievalSettings(const std::filesystem::path& folder,
                                                        bool encoder) {
  RetrievalSettings model;
  const auto read = [&](const char* file, void (*from)(Settings&, RetrievalSettings&)) {
    return ReadIfPresent(folder / file, [&](Settings& settings) { from(settings, model); });
  };
  if (encoder) RETURN_IF_ERROR(read("config.json", ReadEncoderHead));
  if (const std::filesystem::path list = folder / "modules.json"; IsPresent(list)) {
    RETURN_IF_ERROR(ReadModules(list, encoder, model));
  } else if (!encoder) {
    return model;
  }
  RETURN_IF_ERROR(read("tokenizer_config.json", ReadTokenizerLimit));
  RETURN_IF_ERROR(read("sentence_bert_config.json", ReadTransformerModule));
  RETURN_IF_ERROR(read("config_sentence_transformers.json", ReadPrompts));
  return model;
}

absl::StatusOr<RetrievalSettings> ReadRetrievalSettings(const Gguf& file, bool encoder) {
  Settings settings(file);
  const int type = settings.Find<int>({.gguf = "*.pooling_type"}).value_or(0);
  RETURN_IF_ERROR(settings.status());
  auto pooling = static_cast<GgufPooling>(type);
  if (encoder && pooling == GgufPooling::kNone) {
    ASSIGN_OR_RETURN(const Tensors tensors, file.ReadTensors());
    pooling = tensors.contains("cls.output.weight") ? GgufPooling::kRank : GgufPooling::kMean;
  }
  const auto embedder = [](Pooling kind) {
    return RetrievalSettings{.ending = Ending::kStates, .pooling = kind, .normalizes = true};
  };
  if (pooling == GgufPooling::kNone) return RetrievalSettings();
  if (pooling == GgufPooling::kLast) return embedder(Pooling::kLast);
  if (pooling == GgufPooling::kMean && encoder) return embedder(Pooling::kMean);
  if (pooling == GgufPooling::kFirst && encoder) return embedder(Pooling::kFirst);
  if (pooling != GgufPooling::kRank)
    return UnsupportedError(file.path(), "the pooling type ", type, " is not supported here");
  // The converter keeps two rows of a decoder's head: those of "yes" and "no".
  return RetrievalSettings{.ending = Ending::kScores,
                           .pooling = encoder ? Pooling::kFirst : Pooling::kLast,
                           .verdict = encoder ? Verdict() : Verdict{0, 1}};
}

}  // namespace isofuse
