// What differs between a GGUF file and a Hugging Face folder.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/status.h"
#include "models/files/mapped_file.h"
#include "models/files/settings.h"
#include "models/files/tensors.h"
#include "models/retrieval_settings.h"
#include "models/text/tokenizer.h"

namespace isofuse {

class ModelSource {
 public:
  virtual ~ModelSource() = default;

  virtual Container container() const = 0;
  virtual const std::filesystem::path& path() const = 0;
  virtual absl::StatusOr<Settings> ReadModelSettings() const = 0;
  virtual absl::StatusOr<Settings> ReadGenerationSettings() const = 0;
  virtual absl::StatusOr<Settings> ReadPreprocessorSettings() const = 0;
  virtual absl::StatusOr<RetrievalSettings> ReadRetrieval(bool encoder) const = 0;
  virtual absl::StatusOr<Tensors> ReadTensors() const = 0;

  // Those of draft heads after a model of so many layers, named as if they were its next layer.
  virtual absl::StatusOr<Tensors> ReadHeadTensors(int layers) const = 0;

  // As in ModelFiles, except that end tokens may repeat and need not include the tokenizer's own.
  virtual absl::StatusOr<std::optional<Tokenizer>> ReadTokenizer() const = 0;
  virtual absl::StatusOr<std::optional<std::string>> ReadChatTemplate(
      std::string_view name) const = 0;
  virtual absl::StatusOr<std::vector<TokenId>> ReadEndTokens(const Tokenizer* tokenizer) const = 0;
};

inline absl::Status AdapterError(const std::filesystem::path& path) {
  return UnsupportedError(path,
                          "is an adapter, not a model; give it as lora (--lora) to its model");
}

// From safetensors files, by their names in a language model that is not nested in a larger one.
absl::StatusOr<Tensors> ReadLanguageTensors(const std::filesystem::path& folder,
                                            const std::set<std::string>& files);

absl::StatusOr<std::unique_ptr<ModelSource>> OpenFolderSource(const std::filesystem::path& path);
absl::StatusOr<std::unique_ptr<ModelSource>> OpenGgufSource(MappedFile file);

}  // namespace isofuse
