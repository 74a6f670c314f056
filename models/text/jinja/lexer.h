#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"

namespace isofuse::jinja {

struct Token {
  enum class Kind { kData, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  // With escapes resolved. The delimiters {{ }} {% %} are symbols.
  std::string text;
  int line = 0;
};

// Splits a template into tokens, the last of which is kEnd. Comments are dropped, and whitespace is
// removed as Jinja does with trim_blocks and lstrip_blocks.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view source);

}  // namespace isofuse::jinja
