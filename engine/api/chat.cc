#include "isofuse/chat.h"

#include <memory>
#include <utility>
#include <vector>

#include "engine/api/reply_impl.h"
#include "engine/api/saving.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/text/text_codec_impl.h"
#include "models/text/utf8.h"

namespace isofuse {

struct Chat::Impl {
  std::shared_ptr<Session::Impl> session;
  std::vector<Message> messages;
  ChatFormat format;
};

namespace {

absl::StatusOr<std::shared_ptr<Chat::Impl>> MakeChat(const std::shared_ptr<Model::Impl>& model,
                                                     const ChatFormat& format) {
  if (model->codec() == nullptr) {
    return absl::UnimplementedError(model->blueprint.codec.error().message());
  }
  RETURN_IF_ERROR(model->codec()->TemplateFor(format).status());
  return std::make_shared<Chat::Impl>(
      Chat::Impl{.session = std::make_shared<Session::Impl>(model), .format = format});
}

absl::Status StartTurn(const std::shared_ptr<Chat::Impl>& chat, Message message,
                       const GenerateOptions& options, Reply::Impl& reply) {
  RETURN_IF_ERROR(ValidateUtf8(message.content));
  std::vector<Message> messages = chat->messages;
  messages.push_back(std::move(message));
  ASSIGN_OR_RETURN(const ChatPrompt prompt,
                   chat->session->model->codec()->EncodeChat(messages, chat->format));
  RETURN_IF_ERROR(chat->session->Assign(prompt.tokens));
  return reply.Start(chat->session, {}, options,
                     [chat, messages = std::move(messages)](const Completion& answer) mutable {
                       messages.push_back({"assistant", answer.text});
                       chat->messages = std::move(messages);
                     });
}

}  // namespace

Result<Chat> Model::StartChat(const ChatOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Chat> {
    ASSIGN_OR_RETURN(std::shared_ptr<Chat::Impl> chat, MakeChat(impl_, options.format));
    if (!options.system.empty()) chat->messages.push_back({"system", options.system});
    chat->messages.insert(chat->messages.end(), options.history.begin(), options.history.end());
    return Internals::Wrap<Chat>(std::move(chat));
  });
}

Result<Chat> Model::RestoreChat(const std::filesystem::path& path, const ChatFormat& format) const {
  return Attempt([&]() -> absl::StatusOr<Chat> {
    ASSIGN_OR_RETURN(std::shared_ptr<Chat::Impl> chat, MakeChat(impl_, format));
    RETURN_IF_ERROR(RestoreSnapshot(path, *chat->session, &chat->messages));
    return Internals::Wrap<Chat>(std::move(chat));
  });
}

Chat::Chat(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Reply Chat::Send(std::string_view text, const GenerateOptions& options) {
  return SendMessage({"user", std::string(text)}, options);
}

Reply Chat::SendMessage(Message message, const GenerateOptions& options) {
  return StartReply(
      [&](Reply::Impl& reply) { return StartTurn(impl_, std::move(message), options, reply); });
}

std::span<const Message> Chat::messages() const { return impl_->messages; }

std::span<const TokenId> Chat::tokens() const { return impl_->session->tokens; }

Result<void> Chat::Save(const std::filesystem::path& path) const {
  return Attempt([&] { return SaveSnapshot(path, *impl_->session, &impl_->messages); });
}

}  // namespace isofuse
