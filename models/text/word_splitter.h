#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "graph/status.h"

struct pcre2_real_code_8;

namespace isofuse {

// Cuts text into a pattern's matches and the stretches between them.
class WordSplitter {
 public:
  // `pattern` is from word_patterns.h.
  static absl::StatusOr<WordSplitter> Create(std::string_view pattern);

  // Each of `texts` is valid UTF-8.
  absl::StatusOr<std::vector<std::string_view>> Split(
      const std::vector<std::string_view>& texts) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace isofuse
