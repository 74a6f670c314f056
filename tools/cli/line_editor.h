#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace isofuse::cli {

// Reads lines from the terminal, with Emacs keys and a history that lasts as long as this does.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Shows `prompt` on stderr. Nothing at the end of the input.
  std::optional<std::string> Read(const char* prompt);

 private:
  editline* editor_;
  struct history* history_;
  const char* prompt_ = "";
};

}  // namespace isofuse::cli
