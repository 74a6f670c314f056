#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/status.h"

struct pcre2_real_code_8;

namespace isofuse {

// Cuts text into a pattern's matches and the stretches between them, and those by the next pattern.
class WordSplitter {
 public:
  using Take = absl::FunctionRef<absl::Status(std::string_view word)>;

  // `patterns` are from word_patterns.h.
  static absl::StatusOr<WordSplitter> Create(std::span<const std::string_view> patterns);

  // Hands over each word, until `take` fails. `text` is valid UTF-8.
  absl::Status Split(std::string_view text, Take take) const;

 private:
  class Matcher;

  std::vector<std::shared_ptr<pcre2_real_code_8>> codes_;
};

}  // namespace isofuse
