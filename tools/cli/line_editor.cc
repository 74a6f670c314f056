#include "tools/cli/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <new>

#include "absl/cleanup/cleanup.h"

namespace isofuse::tools::cli {
namespace {

constexpr int kHistoryLines = 1000;

const char* PromptOf(EditLine* editor) {
  const char** prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return *prompt;
}

// A terminal that is asked to puts brackets around what is pasted.
void AskForBrackets(bool wanted) {
  if (isatty(STDERR_FILENO) != 0) std::fputs(wanted ? "\033[?2004h" : "\033[?2004l", stderr);
}

// Follows the opening bracket. Nothing up to the closing one is taken for a key.
unsigned char Paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kClosing = L"\033[201~";
  std::wstring text;
  for (wchar_t letter = 0; !text.ends_with(kClosing); text += letter == L'\r' ? L'\n' : letter) {
    if (el_wgetc(editor, &letter) != 1) return CC_EOF;
  }
  text.resize(text.size() - kClosing.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

// Without brackets, a paste shows in that its next line is there already.
bool IsMoreWaiting() {
  constexpr int kMilliseconds = 20;
  pollfd input = {STDIN_FILENO, POLLIN};
  return poll(&input, 1, kMilliseconds) == 1 && input.revents == POLLIN;
}

}  // namespace

LineEditor::LineEditor() {
  // Models take UTF-8, and in the "C" locale libedit would drop all but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("run-model", stdin, stderr, stderr);
  history_ = history_init();
  if (editor_ == nullptr || history_ == nullptr) throw std::bad_alloc();
  HistEvent event;
  history(history_, &event, H_SETSIZE, kHistoryLines);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_CLIENTDATA, &prompt_);
  el_set(editor_, EL_PROMPT, PromptOf);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_ADDFN, "paste", "Insert a bracketed paste", Paste);
  el_set(editor_, EL_BIND, "\033[200~", "paste", nullptr);
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);
  // EL_SIGNAL stays off: its handler passes each signal on to the whole process group.
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::ReadText() {
  if (ended_) return std::nullopt;
  // Without SA_RESTART, Ctrl-C breaks off the read and does no more.
  struct sigaction interrupt = {};
  struct sigaction before = {};
  interrupt.sa_handler = [](int /*signal*/) {};
  sigaction(SIGINT, &interrupt, &before);
  AskForBrackets(true);
  const absl::Cleanup restore = [&] {
    AskForBrackets(false);
    sigaction(SIGINT, &before, nullptr);
  };

  std::string text;
  int length = 0;
  for (prompt_ = "> "; const char* typed = el_gets(editor_, &length); prompt_ = "  ") {
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event;
    if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
    text += line;
    if (line.ends_with('\\')) {
      text.pop_back();
    } else if (!IsMoreWaiting()) {
      return text;
    }
    text += '\n';
  }
  const bool interrupted = length < 0 && errno == EINTR;
  std::fputc('\n', stderr);
  ended_ = !interrupted;
  return ended_ ? text.substr(0, text.size() - 1) : "";
}

}  // namespace isofuse::tools::cli
