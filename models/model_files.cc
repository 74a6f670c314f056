#include "models/model_files.h"

#include <algorithm>
#include <functional>
#include <system_error>

#include "models/families/decoder.h"
#include "models/families/family.h"
#include "models/families/whisper.h"
#include "models/source.h"
#include "models/speech/speech_vocabulary.h"

namespace isofuse {
namespace {

absl::StatusOr<std::unique_ptr<ModelSource>> OpenGgufFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  return OpenGgufSource(std::move(file));
}

bool NamesWhisper(Settings& settings) {
  return settings.Find<std::string>({.folder = "model_type"}) == kWhisperName;
}

// What a model's settings say, before any tensor is read.
struct Recipe {
  ModelDescription description;
  const char* context_limit = ", the model's number of positions";
  bool has_long_rope = false;
  std::function<absl::StatusOr<Graph>(Tensors tensors, int context)> build;
};

absl::StatusOr<Recipe> ReadDecoderRecipe(Settings& settings, GraphOptions options) {
  ASSIGN_OR_RETURN(const Architecture architecture, ReadArchitecture(settings));
  const DecoderConfig& config = architecture.config;
  Recipe recipe = {.description = {.family = std::string(architecture.family->name.folder),
                                   .layers = config.layers,
                                   .width = config.width,
                                   .heads = config.heads,
                                   .kv_heads = config.kv_heads,
                                   .head_size = config.head_size,
                                   .trained_context = config.trained_context,
                                   .max_context = config.trained_context},
                   .has_long_rope = config.rope.scaling == RopeScaling::kLongRope};
  if (recipe.has_long_rope && !options.long_rope) {
    recipe.description.max_context = std::min(config.rope.original_context, kMaxContext);
    recipe.context_limit = "; for more, set long_rope (--long-rope)";
  } else if (!config.position_table) {
    recipe.description.max_context = kMaxContext;
    recipe.context_limit = "";
  }
  recipe.build = [architecture, options](Tensors tensors, int context) {
    return Decoder(architecture.config, std::move(tensors), context, options)
        .Build(architecture.family->layer);
  };
  return recipe;
}

absl::StatusOr<Recipe> ReadRecipe(const ModelSource& source, GraphOptions options) {
  ASSIGN_OR_RETURN(Settings settings, source.ReadModelSettings());
  if (!NamesWhisper(settings)) return ReadDecoderRecipe(settings, options);
  ASSIGN_OR_RETURN(Settings preprocessor, source.ReadPreprocessorSettings());
  ASSIGN_OR_RETURN(const WhisperConfig config, ReadWhisperConfig(settings, preprocessor));
  const auto build = [config, options](Tensors tensors, int context) {
    return BuildWhisper(config, std::move(tensors), context, options);
  };
  return Recipe{.description = {.family = kWhisperName,
                                .layers = config.decoder.layers,
                                .width = config.width,
                                .heads = config.decoder.heads,
                                .kv_heads = config.decoder.heads,
                                .head_size = config.width / config.decoder.heads,
                                .trained_context = config.decoder.positions,
                                .max_context = config.decoder.positions},
                .build = build};
}

absl::StatusOr<Graph> Build(const ModelSource& source, const Recipe& recipe, int context,
                            GraphOptions options) {
  if (options.long_rope && !recipe.has_long_rope) {
    return FileError(source.path(), "long_rope is set, but the model has no LongRoPE");
  }
  ASSIGN_OR_RETURN(Tensors tensors, source.ReadTensors());
  if (tensors.empty()) return FileError(source.path(), "holds no weights");
  absl::StatusOr<Graph> graph = recipe.build(std::move(tensors), context);
  if (!graph.ok()) return FileError(source.path(), graph.status().message());
  return graph;
}

}  // namespace

absl::StatusOr<ModelFiles> ModelFiles::Open(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors") {
    return FileError(path, "holds only weights; give the folder that has its config.json");
  }
  std::error_code error;  // Reported by the attempt to open a file.
  ASSIGN_OR_RETURN(std::unique_ptr<ModelSource> source,
                   is_directory(path, error) ? OpenFolderSource(path) : OpenGgufFile(path));
  return ModelFiles(std::move(source));
}

absl::StatusOr<ModelFiles> ModelFiles::Borrow(std::span<const std::byte> gguf) {
  ASSIGN_OR_RETURN(std::unique_ptr<ModelSource> source,
                   OpenGgufSource(MappedFile::Borrow(gguf, "the model in memory")));
  return ModelFiles(std::move(source));
}

const std::filesystem::path& ModelFiles::path() const { return source_->path(); }

absl::StatusOr<bool> ModelFiles::IsSpeech() const {
  ASSIGN_OR_RETURN(Settings settings, source_->ReadModelSettings());
  return NamesWhisper(settings);
}

absl::StatusOr<ModelDescription> ModelFiles::Describe(GraphOptions options) const {
  ASSIGN_OR_RETURN(const Recipe recipe, ReadRecipe(*source_, options));
  // The smallest graph takes no time to build, and building it checks every tensor.
  ASSIGN_OR_RETURN(const Graph graph, Build(*source_, recipe, 1, options));
  ModelDescription description = recipe.description;
  description.vocabulary = graph.columns(graph.outputs.front());
  for (const Weight& weight : graph.weights) {
    if (weight.name == kRopeTableName) continue;
    description.parameters += int64_t{weight.rows} * weight.columns;
    description.weight_bytes += weight.data.size();
  }
  return description;
}

absl::StatusOr<Graph> ModelFiles::BuildGraph(int context, GraphOptions options) const {
  ASSIGN_OR_RETURN(const Recipe recipe, ReadRecipe(*source_, options));
  if (context < 1 || context > recipe.description.max_context) {
    return FileError(source_->path(), "a context of ", context, " is not between 1 and ",
                     recipe.description.max_context, recipe.context_limit);
  }
  return Build(*source_, recipe, context, options);
}

absl::StatusOr<std::optional<Tokenizer>> ModelFiles::LoadTokenizer() const {
  return source_->ReadTokenizer();
}

absl::StatusOr<std::optional<std::string>> ModelFiles::ReadChatTemplate() const {
  return source_->ReadChatTemplate();
}

absl::StatusOr<std::vector<TokenId>> ModelFiles::ReadEndTokens(const Tokenizer* tokenizer) const {
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, source_->ReadEndTokens(tokenizer));
  if (const auto eos = tokenizer ? tokenizer->eos() : std::nullopt) tokens.push_back(*eos);
  std::erase_if(tokens, [](TokenId token) { return token < 0; });  // Some files write -1 for none.
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

absl::StatusOr<SamplingDefaults> ModelFiles::ReadSamplingDefaults() const {
  ASSIGN_OR_RETURN(Settings settings, source_->ReadGenerationSettings());
  SamplingDefaults defaults = {
      .temperature = settings.Find<float>({"temperature", "general.sampling.temp"}),
      .top_k = settings.Find<int>({"top_k", "general.sampling.top_k"}),
      .top_p = settings.Find<float>({"top_p", "general.sampling.top_p"}),
      .min_p = settings.Find<float>({"min_p", "general.sampling.min_p"})};
  if (defaults.top_k.value_or(0) < 0) defaults.top_k = 0;  // Another way to say "keep all".
  if (const std::optional<bool> samples = settings.Find<bool>({.folder = "do_sample"})) {
    defaults.temperature = *samples ? defaults.temperature.value_or(1) : 0;
  }
  RETURN_IF_ERROR(settings.status());
  return defaults;
}

absl::StatusOr<SpeechVocabulary> ModelFiles::ReadSpeechVocabulary(const Tokenizer& tokenizer,
                                                                  int size) const {
  ASSIGN_OR_RETURN(Settings model, source_->ReadModelSettings());
  ASSIGN_OR_RETURN(Settings generation, source_->ReadGenerationSettings());
  return isofuse::ReadSpeechVocabulary(tokenizer, size, model, generation);
}

}  // namespace isofuse
