#include "tools/cli/line_editor.h"

#include <histedit.h>

#include <clocale>
#include <cstdio>
#include <new>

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
  el_set(editor_, EL_SIGNAL, 1);  // Restores the terminal if a signal ends the program.
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::Read(const char* prompt) {
  prompt_ = prompt;
  int length = 0;
  const char* typed = el_gets(editor_, &length);
  if (typed == nullptr) return std::nullopt;
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace isofuse::cli
