#include <optional>

#include "absl/strings/match.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/cli/line_editor.h"
#include "tools/cli/models.h"
#include "tools/cli/replies.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

// A chat with the same format and system message.
Chat Cleared(const Chat& chat, const Model& model) {
  ChatOptions options = {.format = chat.format()};
  const std::span<const Message> messages = chat.messages();
  if (!messages.empty() && messages.front().role == "system") options.history = {messages.front()};
  return Must(model.StartChat(options));
}

void AnswerTurn(const std::string& text, Chat& chat, const Model& model,
                const Arguments& arguments) {
  try {
    TakeTurn({.start = [&](auto& options) { return chat.Send(text, options); },
              .save = [&](auto& path) { return chat.Save(path); },
              .survives_ctrl_c = true},
             model, arguments);
  } catch (const Failure& failure) {
    Complain(failure.what());  // The conversation is as it was, and may go on.
    if (absl::StrContains(failure.what(), "--context")) Note("Type /clear to start afresh.");
  }
}

}  // namespace

void RunChat(const Arguments& arguments) {
  const ChatOptions options{.system = arguments.system, .format = ReadChatFormat(arguments.chat)};
  const Model model = LoadModel(arguments);
  Chat chat = Must(arguments.load_session.empty()
                       ? model.StartChat(options)
                       : model.RestoreChat(arguments.load_session, options.format));
  Note(
      "End a line with \\ to add another. /clear forgets what was said.\n"
      "Ctrl-C stops a reply, and Ctrl-D ends the chat.\n");
  LineEditor editor;
  while (const std::optional<std::string> text = editor.ReadText()) {
    if (*text == "/clear") {
      chat = Cleared(chat, model);
      Note("The conversation starts afresh.");
    } else if (!text->empty()) {
      AnswerTurn(*text, chat, model, arguments);
    }
    Note("");
  }
}

}  // namespace isofuse::tools::cli
