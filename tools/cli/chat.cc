#include <csignal>
#include <optional>
#include <stop_token>

#include "absl/cleanup/cleanup.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/line_editor.h"
#include "tools/cli/models.h"
#include "tools/cli/prompt.h"
#include "tools/cli/replies.h"

namespace isofuse::cli {
namespace {

std::stop_source interruption;

// No callback is ever registered with the source, so the request only sets an atomic word. A second
// Ctrl-C ends the program.
void OnInterrupt(int /*signal*/) {
  interruption.request_stop();
  std::signal(SIGINT, SIG_DFL);
}

void AnswerTurn(const std::string& turn, Chat& chat, const Model& model,
                const Arguments& arguments) {
  interruption = {};
  GenerateOptions options = arguments.generation;
  options.stop_token = interruption.get_token();
  std::signal(SIGINT, OnInterrupt);
  const absl::Cleanup restore = [] { std::signal(SIGINT, SIG_DFL); };
  ShowReply(chat.Send(turn, options), model, arguments.json);
  if (!arguments.save_session.empty()) Must(chat.Save(arguments.save_session));
}

}  // namespace

void RunChat(const Arguments& arguments) {
  const ChatOptions options{.system = arguments.system, .format = ReadChatFormat(arguments.chat)};
  const Model model = LoadModel(arguments);
  Chat chat = OpenChat(arguments, model, options);
  Note("End a line with \\ to add another. Ctrl-C stops a reply, and Ctrl-D ends the chat.\n");
  LineEditor editor;
  while (const std::optional<std::string> turn = editor.ReadText()) {
    try {
      if (!turn->empty()) AnswerTurn(*turn, chat, model, arguments);
    } catch (const Failure& failure) {
      Complain(failure.what());  // The conversation is as it was, and may go on.
    }
    Note("");
  }
}

}  // namespace isofuse::cli
