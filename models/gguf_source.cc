#include <algorithm>
#include <array>
#include <iterator>
#include <string_view>
#include <utility>

#include "models/files/gguf.h"
#include "models/source.h"
#include "models/text/load_tokenizer.h"
#include "models/text/markers.h"

namespace isofuse {
namespace {

constexpr std::array kEndTokenKeys = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                      "tokenizer.ggml.eom_token_id"};

class GgufSource : public ModelSource {
 public:
  explicit GgufSource(Gguf gguf) : gguf_(std::move(gguf)) {}

  Container container() const override { return Container::kGguf; }
  const std::filesystem::path& path() const override { return gguf_.path(); }
  absl::StatusOr<Settings> ReadModelSettings() const override { return Settings(gguf_); }
  absl::StatusOr<Settings> ReadGenerationSettings() const override { return Settings(gguf_); }
  absl::StatusOr<Settings> ReadPreprocessorSettings() const override { return Settings(gguf_); }
  absl::StatusOr<Tensors> ReadTensors() const override { return gguf_.ReadTensors(); }

  absl::StatusOr<Tensors> ReadHeadTensors(int layers) const override {
    ASSIGN_OR_RETURN(Tensors tensors, ReadTensors());
    const std::string layer = std::to_string(layers);
    std::erase_if(tensors, [&](const auto& entry) { return LayerIn(entry.first) != layer; });
    return tensors;
  }

  absl::StatusOr<RetrievalSettings> ReadRetrieval(bool encoder) const override {
    return ReadRetrievalSettings(gguf_, encoder);
  }

  absl::StatusOr<std::optional<Tokenizer>> ReadTokenizer() const override {
    ASSIGN_OR_RETURN(const auto kind,
                     gguf_.GetOr<std::string_view>("tokenizer.ggml.model", "none"));
    if (kind == "none" || kind == "no_vocab") return std::nullopt;
    return LoadTokenizer(gguf_);
  }

  absl::StatusOr<std::optional<std::string>> ReadChatTemplate(
      std::string_view name) const override {
    std::string key = "tokenizer.chat_template";
    if (name != "default") key.append(".").append(name);
    Settings settings(gguf_);
    auto source = settings.Find<std::string>({.gguf = key});
    RETURN_IF_ERROR(settings.status());
    return source;
  }

  absl::StatusOr<std::vector<TokenId>> ReadEndTokens(const Tokenizer* tokenizer) const override {
    Settings settings(gguf_);
    std::vector<TokenId> tokens;
    for (const char* key : kEndTokenKeys) {
      if (const auto token = settings.Find<TokenId>({.gguf = key})) tokens.push_back(*token);
    }
    RETURN_IF_ERROR(settings.status());
    if (tokenizer == nullptr) return tokens;
    std::ranges::copy(EndMarkers(*tokenizer), std::back_inserter(tokens));
    return tokens;
  }

 private:
  Gguf gguf_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ModelSource>> OpenGgufSource(MappedFile file) {
  ASSIGN_OR_RETURN(Gguf gguf, Gguf::Parse(std::move(file)));
  ASSIGN_OR_RETURN(const auto type, gguf.GetOr<std::string_view>("general.type", "model"));
  if (type == "adapter") return AdapterError(gguf.path());
  ASSIGN_OR_RETURN(const int part, gguf.GetOr("split.no", 0));
  if (part != 0) {
    return FileError(gguf.path(), "is a later part of a split model; give the first part");
  }
  return std::make_unique<GgufSource>(std::move(gguf));
}

}  // namespace isofuse
