#include "models/model_files.h"

#include <algorithm>
#include <system_error>

#include "models/families/decoder.h"
#include "models/families/family.h"
#include "models/source.h"

namespace isofuse {
namespace {

absl::StatusOr<std::unique_ptr<ModelSource>> OpenGgufFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  return OpenGgufSource(std::move(file));
}

absl::StatusOr<Architecture> ReadArchitectureOf(const ModelSource& source) {
  ASSIGN_OR_RETURN(Settings settings, source.ReadModelSettings());
  return ReadArchitecture(settings);
}

struct ContextLimit {
  int tokens;
  const char* reason;
};

ContextLimit LimitOf(const DecoderConfig& config, GraphOptions options) {
  if (config.position_table) return {config.trained_context, ", the model's number of positions"};
  if (config.rope.scaling == RopeScaling::kLongRope && !options.long_rope) {
    return {std::min(config.rope.original_context, kMaxContext),
            "; for more, set long_rope (--long-rope)"};
  }
  return {kMaxContext, ""};
}

absl::StatusOr<Graph> Build(const ModelSource& source, const Architecture& architecture,
                            int context, GraphOptions options) {
  const DecoderConfig& config = architecture.config;
  if (options.long_rope && config.rope.scaling != RopeScaling::kLongRope) {
    return FileError(source.path(), "long_rope is set, but the model has no LongRoPE");
  }
  ASSIGN_OR_RETURN(Tensors tensors, source.ReadTensors());
  if (tensors.empty()) return FileError(source.path(), "holds no weights");
  absl::StatusOr<Graph> graph =
      Decoder(config, std::move(tensors), context, options).Build(architecture.family->layer);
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

absl::StatusOr<ModelDescription> ModelFiles::Describe(GraphOptions options) const {
  ASSIGN_OR_RETURN(const Architecture architecture, ReadArchitectureOf(*source_));
  // The smallest graph takes no time to build, and building it checks every tensor.
  ASSIGN_OR_RETURN(const Graph graph, Build(*source_, architecture, 1, options));
  const DecoderConfig& config = architecture.config;
  ModelDescription description = {.family = std::string(architecture.family->name.folder),
                                  .layers = config.layers,
                                  .width = config.width,
                                  .heads = config.heads,
                                  .kv_heads = config.kv_heads,
                                  .head_size = config.head_size,
                                  .vocabulary = graph.columns(graph.outputs.front()),
                                  .trained_context = config.trained_context,
                                  .max_context = LimitOf(config, options).tokens};
  for (const Weight& weight : graph.weights) {
    if (weight.name == kRopeTableName) continue;
    description.parameters += int64_t{weight.rows} * weight.columns;
    description.weight_bytes += weight.data.size();
  }
  return description;
}

absl::StatusOr<Graph> ModelFiles::BuildGraph(int context, GraphOptions options) const {
  ASSIGN_OR_RETURN(const Architecture architecture, ReadArchitectureOf(*source_));
  const ContextLimit limit = LimitOf(architecture.config, options);
  if (context < 1 || context > limit.tokens) {
    return FileError(source_->path(), "a context of ", context, " is not between 1 and ",
                     limit.tokens, limit.reason);
  }
  return Build(*source_, architecture, context, options);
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

}  // namespace isofuse
