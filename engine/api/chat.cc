#include "isofuse/chat.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/api/reply_impl.h"
#include "engine/api/saving.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/date.h"
#include "engine/text/replies/calls.h"
#include "engine/text/text_codec_impl.h"
#include "engine/text/written_text.h"
#include "models/text/utf8.h"

namespace isofuse {

struct Chat::Impl : Conversation {
  const TextCodec::Impl& codec() const { return *session->model->codec(); }

  // What `tokens` of the model's come to in a message.
  WrittenText Spell(std::span<const TokenId> tokens) const {
    return SpellOut(tokens, codec().tokenizer, session->model->info().end_tokens);
  }

  // A prompt that leaves room for an answer.
  absl::StatusOr<ChatPrompt> Prompt(std::span<const Message> turns, bool continues) const {
    const int context = session->model->info().context;
    absl::StatusOr<ChatPrompt> prompt = codec().EncodeChat(
        turns, format, {.max_tokens = context - 1, .continue_final_message = continues}, markers);
    if (!absl::IsOutOfRange(prompt.status())) return prompt;
    return absl::OutOfRangeError(absl::StrCat("the chat does not fit the context of ", context,
                                              " tokens (--context): ", prompt.status().message()));
  }

  std::shared_ptr<Session::Impl> session;
};

namespace {

using SharedChat = std::shared_ptr<Chat::Impl>;

absl::StatusOr<SharedChat> EmptyChat(const std::shared_ptr<Model::Impl>& model,
                                     const std::string& scope) {
  RETURN_IF_ERROR(model->CheckGenerates());
  if (model->codec() == nullptr) {
    return absl::UnimplementedError(model->blueprint.codec.error().message());
  }
  return std::make_shared<Chat::Impl>(
      Chat::Impl{{}, std::make_shared<Session::Impl>(model, ScopeCalled(scope))});
}

// Takes the fields that `given` sets, and fixes the date.
absl::StatusOr<Chat> WithFormat(SharedChat chat, const ChatFormat& given) {
  ChatFormat& format = chat->format;
  for (const auto field : {&ChatFormat::chat_template, &ChatFormat::tools_json,
                           &ChatFormat::arguments_json, &ChatFormat::date}) {
    if (!(given.*field).empty()) format.*field = given.*field;
  }
  format.parse_special_tokens |= given.parse_special_tokens;
  if (format.date.empty()) format.date = LocalTimeNow();
  RETURN_IF_ERROR(ParseDate(format.date).status());
  RETURN_IF_ERROR(chat->codec().TemplateFor(format).status());
  return Internals::Wrap<Chat>(std::move(chat));
}

// A turn in the making. It joins the chat only once its reply has ended well.
struct Turn {
  absl::Status Start(ChatPrompt prompt, GenerateOptions options, Reply::Impl& reply) && {
    options.reply_format = format = std::move(prompt.reply_format);
    const std::shared_ptr<Session::Impl> session = chat->session;
    return reply.Start(session, std::move(prompt.tokens), options, std::move(*this));
  }

  absl::Status operator()(const Completion& answer) {
    TextStream earlier(chat->codec().tokenizer, {});
    size_t size = answer.text.size();
    for (const TokenId token : format->begun) size += earlier.Skip(token).size();
    std::vector<TokenId> tokens = format->begun;
    for (const ScoredToken& token : answer.tokens) tokens.push_back(token.id);
    WrittenText written = chat->Spell(tokens);
    written.Truncate(size);  // The tokens include a stop text.

    Message& message = messages.back();
    if (NeedsFields(answer)) {
      Completion parts;
      ReplyParser parser(*format);
      parser.Push(written.text, parts);
      parser.Finish(/*cut_off=*/true, parts);
      parts.tool_calls = answer.tool_calls;
      message.content = before.text + parts.content;
      ASSIGN_OR_RETURN(message.fields_json, WithReplyFields(message.fields_json, parts));
      chat->markers.erase(messages.size() - 1);
    } else {
      before.Append(written);
      message.content = std::move(before.text);
      chat->markers[messages.size() - 1] = std::move(before.markers);
    }
    chat->messages = std::move(messages);
    return absl::OkStatus();
  }

  // Templates pair results with calls by their fields, and Harmony's refuses its own headers.
  bool NeedsFields(const Completion& answer) const {
    if (format->reasoning != nullptr && !format->reasoning->content_open.empty()) return true;
    return !answer.tool_calls.empty() && !format->tools.empty() && format->template_takes_calls;
  }

  SharedChat chat;
  std::vector<Message> messages;  // The last is the answer.
  WrittenText before;             // What the caller began it with.
  std::shared_ptr<const ReplyFormat> format;
};

// Chats that share a system message part where the user's first begins. Recurrent state can only be
// taken up there if the first of them left a checkpoint.
void ExpectOthersAfterSystem(const Chat::Impl& chat, std::span<const Message> messages,
                             std::span<const TokenId> prompt) {
  Session::Impl& session = *chat.session;
  const auto& groups = session.model->blueprint.plan.groups;
  const bool recurs =
      std::ranges::count(groups, StateGroup::Kind::kCheckpointed, &StateGroup::kind) > 0;
  if (!recurs || !session.tokens.empty()) return;
  const auto first_user = std::ranges::find(messages, "user", &Message::role);
  std::vector<Message> opening(messages.begin(), first_user);
  opening.push_back({"user", "?"});
  const absl::StatusOr<ChatPrompt> other = chat.Prompt(opening, /*continues=*/false);
  if (!other.ok()) return;
  const auto common = std::ranges::mismatch(prompt, other->tokens).in1 - prompt.begin();
  session.scheduler().WithBatcher(
      [&](Batcher& /*batcher*/) { session.state.ExpectReturnTo(static_cast<int>(common)); });
}

absl::Status StartAnswer(const SharedChat& chat, std::optional<Message> message,
                         const GenerateOptions& options, Reply::Impl& reply) {
  Turn turn{chat, chat->messages};
  if (message) {
    RETURN_IF_ERROR(ValidateUtf8(message->content));
    turn.messages.push_back(*std::move(message));
  }
  ASSIGN_OR_RETURN(ChatPrompt prompt, chat->Prompt(turn.messages, /*continues=*/false));
  ExpectOthersAfterSystem(*chat, turn.messages, prompt.tokens);
  turn.messages.push_back({"assistant"});
  return std::move(turn).Start(std::move(prompt), options, reply);
}

// The final message and its prompt in the very tokens that it was made in, if the session has them.
std::optional<ChatPrompt> FindLastAnswer(const Chat::Impl& chat) {
  const std::span<const Message> messages = chat.messages;
  if (messages.empty() || !chat.markers.contains(messages.size() - 1)) return std::nullopt;
  absl::StatusOr<ChatPrompt> prompt = chat.Prompt(messages.first(messages.size() - 1), false);
  if (!prompt.ok()) return std::nullopt;
  const std::vector<TokenId>& all = chat.session->tokens;
  const auto [unmatched, first] = std::ranges::mismatch(prompt->tokens, all);
  std::vector<TokenId> answer(first, all.end());
  if (unmatched != prompt->tokens.end() || chat.Spell(answer).text != messages.back().content) {
    return std::nullopt;
  }
  const std::vector<TokenId>& ends = chat.session->model->info().end_tokens;
  const auto is_end = [&](TokenId token) { return std::ranges::count(ends, token) > 0; };
  if (!answer.empty() && is_end(answer.back())) answer.pop_back();
  prompt->tokens.insert(prompt->tokens.end(), answer.begin(), answer.end());
  std::erase_if(answer, is_end);
  const auto format = std::make_shared<ReplyFormat>(*prompt->reply_format);
  format->begun = std::move(answer);
  prompt->reply_format = format;
  return *std::move(prompt);
}

absl::Status StartContinuing(const SharedChat& chat, const GenerateOptions& options,
                             Reply::Impl& reply) {
  Turn turn{chat, chat->messages};
  if (std::optional<ChatPrompt> found = FindLastAnswer(*chat)) {
    return std::move(turn).Start(*std::move(found), options, reply);
  }
  ASSIGN_OR_RETURN(ChatPrompt prompt, chat->Prompt(turn.messages, /*continues=*/true));
  Message& last = turn.messages.back();
  ASSIGN_OR_RETURN(ChatMessage plain,
                   WithPlainContent({last.role, last.content, last.fields_json}));
  last.fields_json = std::move(plain.fields_json);
  turn.before.text = std::move(plain.content);
  const auto written = chat->markers.find(turn.messages.size() - 1);
  if (written != chat->markers.end()) turn.before.markers = written->second;
  return std::move(turn).Start(std::move(prompt), options, reply);
}

}  // namespace

Result<Chat> Model::StartChat(const ChatOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Chat> {
    ASSIGN_OR_RETURN(SharedChat chat, EmptyChat(impl_, options.cache_scope));
    if (!options.system.empty()) chat->messages.push_back({"system", options.system});
    chat->messages.insert(chat->messages.end(), options.history.begin(), options.history.end());
    return WithFormat(std::move(chat), options.format);
  });
}

Result<Chat> Model::RestoreChat(const std::filesystem::path& path, const ChatFormat& format,
                                const SessionOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Chat> {
    ASSIGN_OR_RETURN(SharedChat chat, EmptyChat(impl_, options.cache_scope));
    RETURN_IF_ERROR(RestoreSnapshot(path, *chat->session, chat.get()));
    return WithFormat(std::move(chat), format);
  });
}

Chat::Chat(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Reply Chat::Send(std::string_view text, const GenerateOptions& options) {
  return StartReply([&](Reply::Impl& reply) {
    return StartAnswer(impl_, Message{"user", std::string(text)}, options, reply);
  });
}

Reply Chat::SendMessage(Message message, const GenerateOptions& options) {
  return StartReply(
      [&](Reply::Impl& reply) { return StartAnswer(impl_, std::move(message), options, reply); });
}

Reply Chat::Answer(const GenerateOptions& options) {
  return StartReply([&](Reply::Impl& reply) { return StartAnswer(impl_, {}, options, reply); });
}

Reply Chat::Continue(const GenerateOptions& options) {
  return StartReply([&](Reply::Impl& reply) { return StartContinuing(impl_, options, reply); });
}

Result<void> Chat::Add(Message message) {
  return Attempt([&]() -> absl::Status {
    RETURN_IF_ERROR(impl_->session->CheckFree());
    RETURN_IF_ERROR(ValidateUtf8(message.content));
    // One that no template could read would fail every later turn.
    if (!message.fields_json.empty()) {
      RETURN_IF_ERROR(WithPlainContent({message.role, "", message.fields_json}).status());
    }
    impl_->messages.push_back(std::move(message));
    return absl::OkStatus();
  });
}

const ChatFormat& Chat::format() const { return impl_->format; }

std::span<const Message> Chat::messages() const { return impl_->messages; }

std::span<const TokenId> Chat::tokens() const { return impl_->session->tokens; }

Result<void> Chat::Save(const std::filesystem::path& path) const {
  return Attempt([&] { return SaveSnapshot(path, *impl_->session, impl_.get()); });
}

}  // namespace isofuse
