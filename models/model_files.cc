#include "models/model_files.h"

#include <algorithm>
#include <system_error>

#include "models/adapters/adapter.h"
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

absl::StatusOr<Recipe> ReadRecipe(const ModelSource& source, GraphOptions options) {
  ASSIGN_OR_RETURN(Settings settings, source.ReadModelSettings());
  if (NamesWhisper(settings)) {
    ASSIGN_OR_RETURN(Settings preprocessor, source.ReadPreprocessorSettings());
    return ReadWhisper(settings, preprocessor);
  }
  ASSIGN_OR_RETURN(Recipe recipe, ReadLanguageModel(settings));
  if (recipe.short_rope_context > 0 && !options.long_rope)
    recipe.description.max_context = std::min(recipe.short_rope_context, kMaxContext);
  if (recipe.retrieves_as == Retriever::kNone) return recipe;
  ModelDescription& model = recipe.description;
  ASSIGN_OR_RETURN(model.retrieval,
                   source.ReadRetrieval(recipe.retrieves_as == Retriever::kEncoder));
  if (model.retrieval->max_tokens > 0)
    model.trained_context = std::min(model.trained_context, model.retrieval->max_tokens);
  return recipe;
}

Ending EndingOf(const ModelDescription& model) {
  return model.retrieval ? model.retrieval->ending : Ending::kLogits;
}

const char* WhatLimitsTheContext(const Recipe& recipe) {
  if (recipe.description.max_context == kMaxContext) return "";
  return recipe.short_rope_context > 0 ? "; for more, set long_rope (--long-rope)"
                                       : ", the model's number of positions";
}

absl::StatusOr<Graph> Build(const ModelSource& source, const Adapter* adapter, const Recipe& recipe,
                            int context, GraphOptions options, Purpose purpose) {
  if (options.long_rope && recipe.short_rope_context == 0) {
    return FileError(source.path(), "long_rope is set, but the model has no LongRoPE");
  }
  ASSIGN_OR_RETURN(Tensors tensors, source.ReadTensors());
  if (tensors.empty()) return FileError(source.path(), "holds no weights");
  AdapterSupply updates(adapter ? *adapter : Adapter());
  updates.CheckArchitecture(recipe.description.gguf_architecture);
  updates.ReplaceTables(tensors, source.container());
  absl::StatusOr<Graph> graph =
      recipe.build({.builder = GraphBuilder(context),
                    .tensors = TensorSupply(source.container(), std::move(tensors), purpose),
                    .options = options,
                    .ending = EndingOf(recipe.description),
                    .adapter = std::move(updates)});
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

absl::StatusOr<ModelFiles> ModelFiles::WithAdapter(const std::filesystem::path& path) const {
  ASSIGN_OR_RETURN(Adapter adapter, ReadAdapter(path));
  ModelFiles adapted = *this;
  adapted.adapter_ = std::make_shared<const Adapter>(std::move(adapter));
  return adapted;
}

const std::filesystem::path& ModelFiles::path() const { return source_->path(); }

absl::StatusOr<bool> ModelFiles::IsSpeech() const {
  ASSIGN_OR_RETURN(Settings settings, source_->ReadModelSettings());
  return NamesWhisper(settings);
}

absl::StatusOr<ModelDescription> ModelFiles::Describe(GraphOptions options) const {
  ASSIGN_OR_RETURN(const Recipe recipe, ReadRecipe(*source_, options));
  // The smallest graph takes no time to build, and building it checks every tensor.
  ASSIGN_OR_RETURN(const Graph graph,
                   Build(*source_, adapter_.get(), recipe, 1, options, Purpose::kDescribe));
  ModelDescription description = recipe.description;
  description.vocabulary = EndingOf(description) == Ending::kLogits
                               ? graph.columns(graph.outputs.front())
                               : graph[std::get<ops::Embed>(graph.ops.front()).table].rows;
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
                     recipe.description.max_context, WhatLimitsTheContext(recipe));
  }
  return Build(*source_, adapter_.get(), recipe, context, options, Purpose::kRun);
}

absl::StatusOr<std::optional<Tokenizer>> ModelFiles::LoadTokenizer() const {
  return source_->ReadTokenizer();
}

absl::StatusOr<std::optional<std::string>> ModelFiles::ReadChatTemplate(
    std::string_view name) const {
  return source_->ReadChatTemplate(name);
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
  return isofuse::ReadSamplingDefaults(settings);
}

absl::StatusOr<SpeechVocabulary> ModelFiles::ReadSpeechVocabulary(const Tokenizer& tokenizer,
                                                                  int size) const {
  ASSIGN_OR_RETURN(Settings model, source_->ReadModelSettings());
  ASSIGN_OR_RETURN(Settings generation, source_->ReadGenerationSettings());
  return isofuse::ReadSpeechVocabulary(tokenizer, size, model, generation);
}

}  // namespace isofuse
