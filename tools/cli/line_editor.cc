#include "tools/cli/line_editor.h"

#include <histedit.h>

#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <new>

#include "absl/cleanup/cleanup.h"

namespace isofuse::cli {
namespace {

constexpr int kHistoryLines = 1000;

const char* PromptOf(EditLine* editor) {
  const char** prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return *prompt;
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
  // EL_SIGNAL stays off: its handler passes each signal on to the whole process group.
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::ReadText() {
  // Without SA_RESTART, Ctrl-C breaks off the read and does no more.
  struct sigaction interrupt = {};
  struct sigaction before = {};
  interrupt.sa_handler = [](int /*signal*/) {};
  sigaction(SIGINT, &interrupt, &before);
  const absl::Cleanup restore = [&] { sigaction(SIGINT, &before, nullptr); };

  std::string text;
  int length = 0;
  for (prompt_ = "> "; const char* typed = el_gets(editor_, &length); prompt_ = "  ") {
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event;
    if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
    text += line;
    if (!line.ends_with('\\')) return text;
    text.back() = '\n';
  }
  const bool interrupted = length < 0 && errno == EINTR;
  std::fputc('\n', stderr);
  return interrupted ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace isofuse::cli
