#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_replace.h"
#include "models/files/json.h"
#include "models/files/json_tree.h"
#include "models/files/safetensors.h"
#include "models/source.h"
#include "models/text/load_tokenizer.h"

namespace isofuse {
namespace {

using Json = nlohmann::json;

constexpr const char* kConfig = "config.json";
constexpr const char* kGenerationConfig = "generation_config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kTemplate = "chat_template.jinja";

// Tensors with no bearing on the text.
bool IsIrrelevant(std::string_view name) {
  constexpr std::array kMarks = {
      // Buffers that old checkpoints saved.
      ".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias", "embeddings.position_ids",
      // Encoders of images and sound.
      "vision_tower.", "audio_tower.", "visual.", "vision_embedder.", "embed_vision.",
      "embed_audio.", "multi_modal_projector.",
      // Draft heads, which are read apart, and the clusters of an assistant's tokens.
      "mtp.", "masked_embedding.",
      // Scales for engines that round activations or the cache to FP8.
      ".input_scale", "activation_scale", ".k_scale", ".v_scale"};
  return std::ranges::any_of(kMarks,
                             [name](const char* mark) { return name.find(mark) != name.npos; });
}

constexpr std::string_view kHeadMark = "mtp.";

bool IsNotOfHeads(std::string_view name) {
  const size_t mark = name.find(kHeadMark);
  return mark == name.npos || IsIrrelevant(name.substr(mark + kHeadMark.size()));
}

// Named as if the language model were not nested in a larger one, nor saved without its head.
absl::StatusOr<Tensors> LanguageModelOf(Tensors all, const std::filesystem::path& path) {
  const bool headless = all.contains("embed_tokens.weight");
  Tensors tensors;
  for (auto& [name, weight] : all) {
    std::string own = absl::StrReplaceAll(name, {{"language_model.", ""},
                                                 {"transformer.", ""},
                                                 {"bert.", ""},
                                                 {"roberta.", ""},
                                                 {"LayerNorm.gamma", "LayerNorm.weight"},
                                                 {"LayerNorm.beta", "LayerNorm.bias"}});
    if (headless) own.insert(0, "model.");
    if (!tensors.emplace(std::move(own), std::move(weight)).second)
      return FileError(path, "tensor ", Quoted(name), " appears twice");
  }
  return tensors;
}

class FolderSource : public ModelSource {
 public:
  explicit FolderSource(std::filesystem::path path) : path_(std::move(path)) {}

  // A link to nothing counts, so that reading it reports the broken download.
  bool Has(const char* file) const {
    std::error_code error;
    return exists(symlink_status(path_ / file, error));
  }

  Container container() const override { return Container::kFolder; }
  const std::filesystem::path& path() const override { return path_; }

  absl::StatusOr<Settings> ReadModelSettings() const override {
    if (!Has(kConfig)) return FileError(path_, "has no ", kConfig);
    return ReadSettings(kConfig);
  }

  absl::StatusOr<Settings> ReadGenerationSettings() const override {
    return ReadSettings(Has(kGenerationConfig) ? kGenerationConfig : kConfig);
  }

  absl::StatusOr<Settings> ReadPreprocessorSettings() const override {
    return ReadSettings("preprocessor_config.json");
  }

  absl::StatusOr<RetrievalSettings> ReadRetrieval(bool encoder) const override {
    return ReadRetrievalSettings(path_, encoder);
  }

  absl::StatusOr<Tensors> ReadTensors() const override {
    ASSIGN_OR_RETURN(const std::set<std::string> shards, ListShards());
    return ReadLanguageTensors(path_, shards);
  }

  absl::StatusOr<Tensors> ReadHeadTensors(int layers) const override {
    ASSIGN_OR_RETURN(const std::set<std::string> shards, ListShards());
    Tensors stored;
    for (const std::string& shard : shards)
      RETURN_IF_ERROR(ReadSafetensors(path_ / shard, stored, IsNotOfHeads));
    const std::string layer = "layers." + std::to_string(layers) + ".";
    Tensors tensors;
    for (auto& [name, weight] : stored) {
      const std::string own = name.substr(name.find(kHeadMark) + kHeadMark.size());
      tensors["model." + absl::StrReplaceAll(own, {{"layers.0.", layer}})] = std::move(weight);
    }
    return tensors;
  }

  absl::StatusOr<std::optional<Tokenizer>> ReadTokenizer() const override {
    if (Has(kTokenizer)) return LoadTokenizer(path_);
    for (const char* other : {"tokenizer.model", "vocab.json"}) {
      if (Has(other))
        return UnsupportedError(path_, "has ", other, ", but only ", kTokenizer, " is read");
    }
    return std::nullopt;
  }

  // As in transformers, a file of its own comes before an entry in a configuration.
  absl::StatusOr<std::optional<std::string>> ReadChatTemplate(
      std::string_view name) const override {
    const bool is_default = name == "default";
    if (is_default && Has(kTemplate)) return ReadTextFile(path_ / kTemplate, kMaxSettingsBytes);
    const std::string own_file = "additional_chat_templates/" + std::string(name) + ".jinja";
    if (Has(own_file.c_str())) return ReadTextFile(path_ / own_file, kMaxSettingsBytes);
    if (Has(kTemplate)) return std::nullopt;
    for (const char* file : {"tokenizer_config.json", "chat_template.json"}) {
      ASSIGN_OR_RETURN(const JsonTree config, ReadOptional(file));
      const Json& entry = MemberOf(*config, "chat_template");
      if (entry.is_null()) continue;
      if (entry.is_string() && is_default) return entry.get<std::string>();
      for (const Json& named : entry) {
        if (IsText(MemberOf(named, "name"), name) && MemberOf(named, "template").is_string()) {
          return named["template"].get<std::string>();
        }
      }
      if (!is_default) break;
      return FileError(path_ / file, "has no chat template named \"default\"");
    }
    return std::nullopt;
  }

  absl::StatusOr<std::vector<TokenId>> ReadEndTokens(const Tokenizer*) const override {
    std::vector<TokenId> tokens;
    for (const char* file : {kConfig, kGenerationConfig}) {
      ASSIGN_OR_RETURN(const Settings settings, ReadSettings(file));
      const Json* listed = settings.FindJson({.folder = "eos_token_id"});
      if (listed == nullptr) continue;
      // Iterating over null gives nothing, and over a number that number.
      for (const Json& token : *listed) {
        if (!token.is_number_integer() || !std::in_range<TokenId>(token.get<int64_t>())) {
          return FileError(path_ / file, "\"eos_token_id\" is not a token id or a list of them");
        }
        tokens.push_back(token.get<TokenId>());
      }
    }
    return tokens;
  }

 private:
  // An absent file is an empty object.
  absl::StatusOr<JsonTree> ReadOptional(const char* file) const {
    return Has(file) ? ReadJsonFile(path_ / file, kMaxSettingsBytes) : ParseJsonObject("{}", file);
  }

  absl::StatusOr<Settings> ReadSettings(const char* file) const {
    ASSIGN_OR_RETURN(JsonTree json, ReadOptional(file));
    return Settings(std::move(json), path_ / file);
  }

  absl::StatusOr<std::set<std::string>> ListShards() const {
    if (Has(kWeights)) return std::set<std::string>{kWeights};
    if (!Has(kShardIndex)) return FileError(path_, "has no ", kWeights, " or ", kShardIndex);
    ASSIGN_OR_RETURN(const JsonTree index, ReadJsonFile(path_ / kShardIndex, kMaxSettingsBytes));
    std::set<std::string> shards;
    for (const Json& entry : MemberOf(*index, "weight_map")) {
      const std::string shard = entry.is_string() ? entry.get<std::string>() : "";
      if (shard.empty() || shard.find_first_of("/\n") != shard.npos) {
        return FileError(path_ / kShardIndex, Quoted(shard), " is not a file name in this folder");
      }
      shards.insert(shard);
    }
    return shards;
  }

  std::filesystem::path path_;
};

}  // namespace

absl::StatusOr<Tensors> ReadLanguageTensors(const std::filesystem::path& folder,
                                            const std::set<std::string>& files) {
  Tensors tensors;
  for (const std::string& file : files)
    RETURN_IF_ERROR(ReadSafetensors(folder / file, tensors, IsIrrelevant));
  return LanguageModelOf(std::move(tensors), folder);
}

absl::StatusOr<std::unique_ptr<ModelSource>> OpenFolderSource(const std::filesystem::path& path) {
  auto source = std::make_unique<FolderSource>(path);
  if (!source->Has(kConfig) && source->Has("adapter_config.json")) return AdapterError(path);
  if (!source->Has(kConfig) && !source->Has(kTokenizer)) {
    return FileError(path, "is a folder with no ", kConfig, "; for GGUF, give the file itself");
  }
  return source;
}

}  // namespace isofuse
