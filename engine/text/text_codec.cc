#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {
namespace {

absl::StatusOr<ChatTemplate> Parse(const absl::StatusOr<std::optional<std::string>>& source) {
  if (!source.ok()) return source.status();
  if (!source->has_value()) return absl::UnimplementedError("the model has no chat template");
  return ChatTemplate::Parse(**source);
}

std::string Spelling(const Tokenizer& tokenizer, std::optional<TokenId> token) {
  return token ? std::string(tokenizer.Bytes(*token)) : "";
}

}  // namespace

absl::StatusOr<TextCodec> LoadTextCodec(const ModelFiles& files) {
  ASSIGN_OR_RETURN(std::optional<Tokenizer> tokenizer, files.LoadTokenizer());
  if (!tokenizer) {
    return absl::UnimplementedError("the model has no vocabulary, so it takes only token ids");
  }
  const absl::StatusOr<std::optional<std::string>> source = files.ReadChatTemplate();
  return Internals::Wrap<TextCodec>(std::make_shared<const TextCodec::Impl>(
      TextCodec::Impl{.tokenizer = *std::move(tokenizer),
                      .own_template = Parse(source),
                      .has_template = !source.ok() || source->has_value()}));
}

absl::StatusOr<ChatTemplate> TextCodec::Impl::TemplateFor(const ChatFormat& format) const {
  return format.chat_template.empty() ? own_template : ChatTemplate::Parse(format.chat_template);
}

absl::StatusOr<ChatPrompt> TextCodec::Impl::EncodeChat(std::span<const Message> messages,
                                                       const ChatFormat& format) const {
  ASSIGN_OR_RETURN(const ChatTemplate chat_template, TemplateFor(format));
  std::vector<ChatMessage> turns;
  for (const auto& [role, content, fields_json] : messages) {
    turns.push_back({role, content, fields_json});
  }
  ASSIGN_OR_RETURN(RenderedChat rendered,
                   chat_template.Render(turns, {.bos_token = Spelling(tokenizer, tokenizer.bos()),
                                                .eos_token = Spelling(tokenizer, tokenizer.eos()),
                                                .tools_json = format.tools_json,
                                                .arguments_json = format.arguments_json}));
  if (format.parse_special_tokens) rendered.message_ranges.clear();
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens,
                   tokenizer.Encode(rendered.text, {.add_special_tokens = false,
                                                    .literal_ranges = rendered.message_ranges}));
  return ChatPrompt{std::move(rendered.text), std::move(tokens)};
}

TextCodec::TextCodec(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Result<TextCodec> TextCodec::Load(const std::filesystem::path& path) {
  return Attempt([&]() -> absl::StatusOr<TextCodec> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
    return LoadTextCodec(files);
  });
}

Result<std::vector<TokenId>> TextCodec::Encode(std::string_view text,
                                               bool add_special_tokens) const {
  return Attempt(
      [&] { return impl_->tokenizer.Encode(text, {.add_special_tokens = add_special_tokens}); });
}

Result<ChatPrompt> TextCodec::EncodeChat(std::span<const Message> messages,
                                         const ChatFormat& format) const {
  return Attempt([&] { return impl_->EncodeChat(messages, format); });
}

std::string TextCodec::Decode(std::span<const TokenId> tokens) const {
  return impl_->tokenizer.Decode(tokens);
}

bool TextCodec::has_chat_template() const { return impl_->has_template; }

}  // namespace isofuse
