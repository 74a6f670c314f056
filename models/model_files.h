// The front door of this layer: from a path to a graph and to what turns text into its tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/status.h"
#include "models/graph_options.h"
#include "models/model_description.h"
#include "models/sampling_defaults.h"
#include "models/text/tokenizer.h"

namespace isofuse {

class ModelSource;
struct Adapter;
struct SpeechVocabulary;

// Whether files have draft heads: none, those of the model in them, or only heads for another.
enum class HeadsIn : uint8_t { kNone, kModel, kOwnFiles };

// A GGUF file (the first part, if split) or a Hugging Face folder. Each method reads only what it
// needs: text works without weights, and weights without a vocabulary. Immutable and cheap to copy.
class ModelFiles {
 public:
  static absl::StatusOr<ModelFiles> Open(const std::filesystem::path& path);
  // The bytes of one GGUF file, which must outlive all that is read from them.
  static absl::StatusOr<ModelFiles> Borrow(std::span<const std::byte> gguf);

  // The same model with a LoRA adapter, which is checked against it when a graph is built.
  absl::StatusOr<ModelFiles> WithAdapter(const std::filesystem::path& path) const;

  const std::filesystem::path& path() const;

  // Whether the graph is Whisper's (families/whisper.h) and not a language model's.
  absl::StatusOr<bool> IsSpeech() const;

  absl::StatusOr<ModelDescription> Describe(GraphOptions options = {}) const;

  // The unfused graph for positions below `context`. Its weights keep the files mapped.
  absl::StatusOr<Graph> BuildGraph(int context, GraphOptions options = {}) const;

  absl::StatusOr<HeadsIn> FindHeads() const;

  // The unfused `graph` of `model`, with the draft heads that these files have.
  absl::StatusOr<Graph> AddHeadsTo(const ModelDescription& model, Graph graph,
                                   GraphOptions options = {}) const;

  // Nothing if the model has no vocabulary; an error if it has one that cannot be used.
  absl::StatusOr<std::optional<Tokenizer>> LoadTokenizer() const;

  // The source for ChatTemplate::Parse, or nothing if the model has no template of that name.
  absl::StatusOr<std::optional<std::string>> ReadChatTemplate(
      std::string_view name = "default") const;

  // Every token that ends a reply, in rising order. `tokenizer` is null if there is none.
  absl::StatusOr<std::vector<TokenId>> ReadEndTokens(const Tokenizer* tokenizer) const;

  absl::StatusOr<SamplingDefaults> ReadSamplingDefaults() const;

  // For a speech model with `size` logits.
  absl::StatusOr<SpeechVocabulary> ReadSpeechVocabulary(const Tokenizer& tokenizer, int size) const;

 private:
  explicit ModelFiles(std::shared_ptr<const ModelSource> source) : source_(std::move(source)) {}

  std::shared_ptr<const ModelSource> source_;
  std::shared_ptr<const Adapter> adapter_;  // Null for none.
};

}  // namespace isofuse
