#pragma once

#include <string>
#include <string_view>

#include "graph/status.h"

namespace isofuse {

struct Utf8Character {
  char32_t code = 0;
  int size = 0;  // If it is not whole: the bytes that could have begun a character, or else 1.
  bool whole = false;
};

// `text` is not empty.
Utf8Character FirstCharacter(std::string_view text);

constexpr bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

bool IsWhiteSpace(char32_t code);

void AppendCharacter(char32_t code, std::string& text);

// The error names the offset of the first bad byte.
absl::Status ValidateUtf8(std::string_view text);

// Regroups bytes into whole characters. Bytes that cannot be part of one become U+FFFD.
class Utf8Stream {
 public:
  std::string Push(std::string_view bytes);
  std::string Finish();  // U+FFFD if a character is unfinished.

 private:
  std::string unfinished_;
};

}  // namespace isofuse
