#include "tools/cli/commands.h"
#include "tools/cli/failure.h"
#include "tools/cli/models.h"
#include "tools/cli/prompt.h"
#include "tools/cli/replies.h"

namespace isofuse::cli {
namespace {

// A chat's snapshot holds its messages too, so that the next run can add a turn.
void Answer(const Arguments& arguments, const Model& model, const std::vector<Message>& messages,
            const ChatFormat& format) {
  Chat chat = OpenChat(arguments, model,
                       {.history = {messages.begin(), messages.end() - 1}, .format = format});
  ShowReply(chat.SendMessage(messages.back(), arguments.generation), model, arguments.json);
  if (!arguments.save_session.empty()) Must(chat.Save(arguments.save_session));
}

void Continue(const Arguments& arguments, const Model& model, const Prompt& prompt) {
  const bool fresh = arguments.load_session.empty();
  Session session =
      Must(fresh ? model.StartSession() : model.RestoreSession(arguments.load_session));
  Must(session.Append(Encode(prompt, model.codec(), {}, /*starts=*/fresh).tokens));
  ShowReply(session.Generate(arguments.generation), model, arguments.json);
  if (!arguments.save_session.empty()) Must(session.Save(arguments.save_session));
}

}  // namespace

void RunGenerate(const Arguments& arguments) {
  Prompt prompt = ReadPrompt(arguments.input);
  const ChatFormat format = ReadChatFormat(arguments.chat);
  const Model model = LoadModel(arguments);
  const auto* text = std::get_if<std::string>(&prompt);
  if (text != nullptr && text->empty()) {
    if (!arguments.load_session.empty()) return Continue(arguments, model, std::vector<TokenId>());
    if (!arguments.input.given()) throw Failure("standard input is empty; give -p or -f");
  }
  prompt =
      AsConversation(std::move(prompt), arguments.raw, arguments.system, model.codec(), format);
  if (const auto* messages = std::get_if<std::vector<Message>>(&prompt)) {
    Answer(arguments, model, *messages, format);
  } else {
    Continue(arguments, model, prompt);
  }
}

}  // namespace isofuse::cli
