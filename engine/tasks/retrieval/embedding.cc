#include "engine/tasks/retrieval/embedding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/errors.h"
#include "engine/tasks/retrieval/plain_text.h"
#include "engine/tasks/retrieval/pooling.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

absl::Status CheckEmbeds(const ModelInfo& info, const EmbedOptions& options) {
  if (info.embedding_size == 0) {
    return absl::UnimplementedError(absl::StrCat(
        "the model is ", info.generates ? "a language model" : "a reranker", ", not an embedder"));
  }
  if (options.dimensions < 0 || options.dimensions > info.embedding_size) {
    return Invalid("dimensions must be from 1 to ", info.embedding_size, ", not ",
                   options.dimensions);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ChoosePrompt(const RetrievalSettings& model,
                                         const EmbedOptions& options) {
  if (options.prompt_name.empty())
    return options.prompt.value_or(model.default_prompt.value_or(""));
  if (options.prompt) return Invalid("give either a prompt or the name of one, not both");
  const auto named = model.prompts.find(options.prompt_name);
  if (named != model.prompts.end()) return named->second;
  std::vector<std::string> names;
  for (const auto& [name, prompt] : model.prompts) names.push_back(Quoted(name));
  return Invalid("the model has no prompt named ", Quoted(options.prompt_name), "; it has ",
                 names.empty() ? "none, so give the prompt itself" : absl::StrJoin(names, ", "));
}

// `prompt_tokens` of each text are left out of pooling.
absl::StatusOr<Embeddings> PoolEach(const TextReader& reader, const TextSource& texts,
                                    size_t prompt_tokens, const EmbedOptions& options) {
  const RetrievalSettings& model = *reader.blueprint.retrieval;
  const Graph& graph = reader.blueprint.plan.graph;
  const size_t columns = graph.columns(graph.outputs.front());
  Embeddings result;
  result.dimensions =
      options.dimensions > 0 ? options.dimensions : reader.blueprint.info.embedding_size;
  result.values.resize(texts.count * result.width());
  const auto take = [&](size_t index, std::span<const float> rows) {
    std::vector<double> vector =
        Pool(model.pooling, rows, columns, std::min(prompt_tokens, rows.size() / columns - 1));
    vector.resize(result.width());
    if (options.normalize.value_or(model.normalizes)) ScaleToUnitLength(vector);
    std::ranges::transform(vector, &result.values[index * result.width()],
                           [](double value) { return static_cast<float>(value); });
  };
  ASSIGN_OR_RETURN(result.tokens, reader.Read(texts, take));
  return result;
}

}  // namespace

absl::StatusOr<Embeddings> EmbedTexts(const TextReader& reader, std::span<const std::string> texts,
                                      const EmbedOptions& options) {
  const Blueprint& blueprint = reader.blueprint;
  RETURN_IF_ERROR(CheckEmbeds(blueprint.info, options));
  ASSIGN_OR_RETURN(const TextCodec::Impl* const codec, CodecOf(blueprint));
  const RetrievalSettings& model = *blueprint.retrieval;
  const Tokenizer& tokenizer = codec->tokenizer;
  const TextFrame& frame = tokenizer.frame();
  ASSIGN_OR_RETURN(const size_t room,
                   RoomBeside(frame.before.size() + frame.after.size(), blueprint));
  ASSIGN_OR_RETURN(const std::string prompt, ChoosePrompt(model, options));
  ASSIGN_OR_RETURN(const auto of_prompt, PlainTokens(tokenizer, model.lowers, prompt, "", room));
  if (of_prompt.size() >= room) return Invalid("the prompt leaves no room for a text");

  const auto tokenize = [&](size_t index) -> absl::StatusOr<TokenizedText> {
    ASSIGN_OR_RETURN(std::vector<TokenId> tokens,
                     PlainTokens(tokenizer, model.lowers, prompt, texts[index], room));
    if (tokens.size() > room && !options.truncate) return TooLongFor(blueprint);
    tokens.resize(std::min(tokens.size(), room));
    tokens.insert(tokens.begin(), frame.before.begin(), frame.before.end());
    tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
    return TokenizedText{std::move(tokens)};
  };
  const auto may_be_too_long = [&](size_t index) {
    return !options.truncate && prompt.size() + texts[index].size() > room;
  };
  const bool pools_all = model.pools_prompt || prompt.empty();
  return PoolEach(
      reader,
      {"text", texts.size(), tokenize, may_be_too_long, options.stop_token, options.on_progress},
      pools_all ? 0 : frame.before.size() + of_prompt.size(), options);
}

absl::StatusOr<Embeddings> EmbedTokenIds(const TextReader& reader,
                                         std::span<const std::vector<TokenId>> texts,
                                         const EmbedOptions& options) {
  const ModelInfo& info = reader.blueprint.info;
  RETURN_IF_ERROR(CheckEmbeds(info, options));
  if (options.prompt || !options.prompt_name.empty() || options.truncate)
    return Invalid("token ids are used as they are, without a prompt or truncation");
  const auto is_too_long = [&](size_t index) { return std::ssize(texts[index]) > info.context; };
  const auto copy = [&](size_t index) -> absl::StatusOr<TokenizedText> {
    if (!is_too_long(index)) return TokenizedText{texts[index]};
    return Invalid("it has ", texts[index].size(), " tokens, but the context holds only ",
                   info.context);
  };
  return PoolEach(
      reader, {"text", texts.size(), copy, is_too_long, options.stop_token, options.on_progress}, 0,
      options);
}

}  // namespace isofuse
