#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/cli/prompt.h"
#include "tools/cli/replies.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

// A chat's snapshot holds its messages too, so that the next run can add a turn.
void Answer(const Arguments& arguments, const Model& model, std::vector<Message> messages,
            const ChatFormat& format) {
  Message last = std::move(messages.back());
  messages.pop_back();
  Chat chat = OpenChat(arguments, model, {.history = std::move(messages), .format = format});
  TakeTurn({.start = [&](auto& options) { return chat.SendMessage(std::move(last), options); },
            .save = [&](auto& path) { return chat.Save(path); }},
           model, arguments);
}

void Continue(const Arguments& arguments, const Model& model, const Prompt& prompt) {
  const bool fresh = arguments.load_session.empty();
  Session session =
      Must(fresh ? model.StartSession() : model.RestoreSession(arguments.load_session));
  Must(session.Append(Encode(prompt, model.codec(), {}, /*starts=*/fresh).tokens));
  TakeTurn({.start = [&](auto& options) { return session.Generate(options); },
            .save = [&](auto& path) { return session.Save(path); }},
           model, arguments);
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
  if (auto* messages = std::get_if<std::vector<Message>>(&prompt)) {
    Answer(arguments, model, std::move(*messages), format);
  } else {
    Continue(arguments, model, prompt);
  }
}

}  // namespace isofuse::tools::cli
