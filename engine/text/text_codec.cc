#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/date.h"
#include "engine/text/replies/calls.h"
#include "engine/text/text_codec_impl.h"
#include "models/text/jinja/bounds.h"

namespace isofuse {
namespace {

// Nothing if the model has no template of that name.
std::optional<absl::StatusOr<PromptTemplate>> ReadTemplate(const ModelFiles& files,
                                                           std::string_view name,
                                                           const Tokenizer& tokenizer) {
  const absl::StatusOr<std::optional<std::string>> source = files.ReadChatTemplate(name);
  if (!source.ok()) return source.status();
  if (!source->has_value()) return std::nullopt;
  return PromptTemplate::Make(**source, tokenizer);
}

std::string Spelling(const Tokenizer& tokenizer, std::optional<TokenId> token) {
  return token ? std::string(tokenizer.Bytes(*token)) : "";
}

EncodeOptions Within(std::optional<int> max_tokens) {
  EncodeOptions options;
  if (max_tokens) options.max_tokens = std::max(*max_tokens, 0);
  return options;
}

absl::StatusOr<std::vector<ChatMessage>> ForTemplate(const ChatTemplate& jinja,
                                                     std::span<const Message> messages,
                                                     const WrittenMarkers& markers) {
  const CallStyle* unread_calls = jinja.Mentions("tool_calls") ? nullptr : FindCallStyle(jinja);
  std::vector<ChatMessage> turns;
  for (const auto& [role, content, fields_json] : messages) {
    if (role.size() + content.size() + fields_json.size() > jinja::kMaxTextBytes) {
      return absl::OutOfRangeError(absl::StrCat("message ", turns.size() + 1, " has more than ",
                                                jinja::kMaxTextBytes, " bytes"));
    }
    const auto written = markers.find(turns.size());
    turns.push_back({role, content, fields_json});
    if (written != markers.end()) turns.back().markers = written->second;
    if (unread_calls != nullptr)
      RETURN_IF_ERROR(WriteCallsIntoContent(*unread_calls, turns.back()));
  }
  return turns;
}

}  // namespace

absl::StatusOr<TextCodec> LoadTextCodec(const ModelFiles& files) {
  ASSIGN_OR_RETURN(std::optional<Tokenizer> tokenizer, files.LoadTokenizer());
  if (!tokenizer) {
    return absl::UnimplementedError("the model has no vocabulary, so it takes only token ids");
  }
  const auto own = ReadTemplate(files, "default", *tokenizer);
  auto for_tools = ReadTemplate(files, "tool_use", *tokenizer);
  return Internals::Wrap<TextCodec>(std::make_shared<const TextCodec::Impl>(TextCodec::Impl{
      .tokenizer = *std::move(tokenizer),
      .own_template = own ? *own : absl::UnimplementedError("the model has no chat template"),
      .tool_template = std::move(for_tools),
      .has_template = own.has_value()}));
}

absl::StatusOr<PromptTemplate> TextCodec::Impl::TemplateFor(const ChatFormat& format) const {
  absl::StatusOr<PromptTemplate> chosen = own_template;
  if (!format.chat_template.empty()) {
    chosen = PromptTemplate::Make(format.chat_template, tokenizer);
  } else if (!format.tools_json.empty() && tool_template) {
    chosen = *tool_template;
  }
  // The model knows the markers of all its templates, whichever one is in use.
  for (const auto* known : {&own_template, tool_template ? &*tool_template : &own_template}) {
    if (!chosen.ok() || !known->ok()) continue;
    std::vector<TokenId> both;
    std::ranges::set_union(chosen->markers, (*known)->markers, std::back_inserter(both));
    chosen->markers = std::move(both);
  }
  return chosen;
}

absl::StatusOr<ChatPrompt> TextCodec::Impl::EncodeChat(std::span<const Message> messages,
                                                       const ChatFormat& format,
                                                       const PromptOptions& options,
                                                       const WrittenMarkers& markers) const {
  const bool continues = options.continue_final_message;
  if (continues && (messages.empty() || messages.back().role != "assistant")) {
    return Invalid("there is nothing to continue: the final message is not the assistant's");
  }
  ASSIGN_OR_RETURN(const PromptTemplate chosen, TemplateFor(format));
  ASSIGN_OR_RETURN(const auto now, ParseDate(format.date.empty() ? LocalTimeNow() : format.date));
  ASSIGN_OR_RETURN(const std::vector<ChatMessage> turns,
                   ForTemplate(chosen.jinja, messages, markers));
  const ChatTemplateOptions settings = {
      .ending = continues ? ChatEnding::kContinueLastMessage : ChatEnding::kOpenNewTurn,
      .bos_token = Spelling(tokenizer, tokenizer.bos()),
      .eos_token = Spelling(tokenizer, tokenizer.eos()),
      .tools_json = format.tools_json,
      .arguments_json = format.arguments_json,
      .now = now};
  ASSIGN_OR_RETURN(RenderedChat rendered, chosen.jinja.Render(turns, settings));

  EncodeOptions encoding = Within(options.max_tokens);
  encoding.add_special_tokens = false;
  encoding.guarded_tokens = chosen.markers;
  if (!format.parse_special_tokens) encoding.literal_ranges = rendered.caller_ranges;
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, tokenizer.Encode(rendered.text, encoding));
  ASSIGN_OR_RETURN(ReplyFormat reply,
                   MakeReplyFormat(chosen.jinja, rendered, continues, format.tools_json));
  return ChatPrompt{std::move(rendered.text), std::move(tokens),
                    std::make_shared<const ReplyFormat>(std::move(reply))};
}

TextCodec::TextCodec(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Result<TextCodec> TextCodec::Load(const std::filesystem::path& path) {
  return Attempt([&]() -> absl::StatusOr<TextCodec> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
    return LoadTextCodec(files);
  });
}

Result<std::vector<TokenId>> TextCodec::Encode(std::string_view text, bool add_special_tokens,
                                               std::optional<int> max_tokens) const {
  EncodeOptions options = Within(max_tokens);
  options.add_special_tokens = add_special_tokens;
  return Attempt([&] { return impl_->tokenizer.Encode(text, options); });
}

Result<ChatPrompt> TextCodec::EncodeChat(std::span<const Message> messages,
                                         const ChatFormat& format,
                                         const PromptOptions& options) const {
  return Attempt([&] { return impl_->EncodeChat(messages, format, options); });
}

std::string_view TextCodec::TokenBytes(TokenId token) const {
  return impl_->tokenizer.Bytes(token);
}

std::string TextCodec::Decode(std::span<const TokenId> tokens) const {
  return impl_->tokenizer.Decode(tokens);
}

bool TextCodec::has_chat_template() const { return impl_->has_template; }

}  // namespace isofuse
