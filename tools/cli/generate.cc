#include "absl/strings/match.h"
#include "tools/cli/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/input.h"
#include "tools/cli/models.h"
#include "tools/cli/replies.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

// A chat's snapshot holds its messages too, so that the next run can add a turn. No message goes on
// with the last reply.
void Answer(Chat chat, std::optional<Message> message, const Model& model,
            const Arguments& arguments) {
  const auto start = [&](const GenerateOptions& options) {
    return message ? chat.SendMessage(*std::move(message), options) : chat.Continue(options);
  };
  TakeTurn({start, [&](auto& path) { return chat.Save(path); }}, model, arguments);
}

void Extend(Session session, const Prompt& prompt, const Model& model, const Arguments& arguments) {
  const bool starts = session.tokens().empty();
  const int room = model.info().context - static_cast<int>(session.tokens().size());
  Must(session.Append(Encode(prompt, model.codec(), {}, {room}, starts).tokens));
  TakeTurn({[&](auto& options) { return session.Generate(options); },
            [&](auto& path) { return session.Save(path); }},
           model, arguments);
}

void Start(Prompt prompt, const ChatFormat& format, const Model& model,
           const Arguments& arguments) {
  prompt =
      AsConversation(std::move(prompt), arguments.raw, arguments.system, model.codec(), format);
  auto* messages = std::get_if<std::vector<Message>>(&prompt);
  if (messages == nullptr) return Extend(Must(model.StartSession()), prompt, model, arguments);
  std::optional<Message> last;
  if (!arguments.chat.continues) {
    last = std::move(messages->back());
    messages->pop_back();
  }
  Answer(Must(model.StartChat({.history = std::move(*messages), .format = format})),
         std::move(last), model, arguments);
}

void ResumeChat(Chat chat, Prompt prompt, const Model& model, const Arguments& arguments) {
  if (auto* messages = std::get_if<std::vector<Message>>(&prompt)) {
    if (messages->size() > 1 || arguments.chat.continues) {
      throw UsageError("--load-session takes one new message at a time");
    }
    return Answer(std::move(chat), std::move(messages->front()), model, arguments);
  }
  if (auto* text = std::get_if<std::string>(&prompt); text != nullptr && !arguments.raw) {
    return Answer(std::move(chat), Message{"user", std::move(*text)}, model, arguments);
  }
  if (IsSameFile(arguments.load_session, arguments.save_session)) {
    throw Failure(arguments.save_session +
                  " holds a chat, whose messages would be lost if it were "
                  "saved after raw text or tokens; save to another file");
  }
  Extend(Must(model.RestoreSession(arguments.load_session)), prompt, model, arguments);
}

void Resume(Prompt prompt, const ChatFormat& format, const Model& model,
            const Arguments& arguments) {
  const auto* text = std::get_if<std::string>(&prompt);
  const bool adds_nothing = text != nullptr && text->empty();
  Result<Chat> chat = model.RestoreChat(arguments.load_session, format);
  if (chat && adds_nothing) return Answer(*std::move(chat), std::nullopt, model, arguments);
  if (chat) return ResumeChat(*std::move(chat), std::move(prompt), model, arguments);

  if (adds_nothing) prompt = std::vector<TokenId>();
  prompt = AsConversation(std::move(prompt), arguments.raw, "", model.codec(), format);
  const bool holds_only_tokens =
      !model.codec() || absl::StrContains(chat.error().message(), "only tokens");
  if (!holds_only_tokens || std::holds_alternative<std::vector<Message>>(prompt)) {
    throw Failure(chat.error());
  }
  Extend(Must(model.RestoreSession(arguments.load_session)), prompt, model, arguments);
}

}  // namespace

void RunGenerate(const Arguments& arguments) {
  Prompt prompt = ReadPrompt(arguments.input);
  const bool resumes = !arguments.load_session.empty();
  if (!resumes && !arguments.input.given() && std::get<std::string>(prompt).empty()) {
    throw Failure("standard input is empty; give -p or -f");
  }
  const ChatFormat format = ReadChatFormat(arguments.chat);
  (resumes ? Resume : Start)(std::move(prompt), format, LoadModel(arguments), arguments);
}

}  // namespace isofuse::tools::cli
