#include <atomic>
#include <csignal>
#include <iostream>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/models.h"
#include "tools/cli/prompt.h"
#include "tools/cli/replies.h"

namespace isofuse::cli {
namespace {

std::atomic<bool> interrupted = false;

// A second Ctrl-C ends the program.
void OnInterrupt(int /*signal*/) {
  interrupted = true;
  std::signal(SIGINT, SIG_DFL);
}

// Nothing at the end of the input.
std::optional<std::string> ReadTurn() {
  std::string turn;
  std::cerr << "\n> ";
  for (std::string line; std::getline(std::cin, line); std::cerr << "  ") {
    turn += line;
    if (!line.ends_with('\\')) return turn;
    turn.back() = '\n';
  }
  std::cerr << "\n";
  return std::nullopt;
}

void AnswerTurn(const std::string& turn, Chat& chat, const Model& model,
                const Arguments& arguments) {
  interrupted = false;
  std::signal(SIGINT, OnInterrupt);
  const absl::Cleanup restore = [] { std::signal(SIGINT, SIG_DFL); };
  ShowReply(chat.Send(turn, arguments.generation), model, arguments.json,
            [] { return interrupted.load(); });
  if (!arguments.save_session.empty()) Must(chat.Save(arguments.save_session));
}

}  // namespace

void RunChat(const Arguments& arguments) {
  const ChatOptions options{.system = arguments.system, .format = ReadChatFormat(arguments.chat)};
  const Model model = LoadModel(arguments);
  Chat chat = OpenChat(arguments, model, options);
  Note("End a line with \\ to add another. Ctrl-C stops a reply, and Ctrl-D ends the chat.");
  while (const std::optional<std::string> turn = ReadTurn()) {
    try {
      if (!turn->empty()) AnswerTurn(*turn, chat, model, arguments);
    } catch (const Failure& failure) {
      Complain(failure.what());  // The conversation is as it was, and may go on.
    }
  }
}

}  // namespace isofuse::cli
