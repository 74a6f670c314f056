#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace isofuse::tools::cli {

// Reads from the terminal, with Emacs keys and a history that lasts as long as this does.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Reads lines up to one that neither ends in a backslash nor is pasted with more. Prompts go to
  // stderr. Ctrl-C gives an empty text. After the end of the input there is nothing.
  std::optional<std::string> ReadText();

 private:
  editline* editor_;
  struct history* history_;
  const char* prompt_ = "";
  bool ended_ = false;
};

}  // namespace isofuse::tools::cli
