#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace isofuse::cli {

// Reads from the terminal, with Emacs keys and a history that lasts as long as this does.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Reads lines up to one that does not end in a backslash. Prompts go to stderr. Ctrl-C gives an
  // empty text, and the end of the input gives nothing.
  std::optional<std::string> ReadText();

 private:
  editline* editor_;
  struct history* history_;
  const char* prompt_ = "";
};

}  // namespace isofuse::cli
