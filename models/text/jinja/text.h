#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/byte_range.h"

namespace isofuse::jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

struct Character {
  int32_t code = 0;  // U+FFFD for a byte that is not UTF-8
  std::string_view bytes;
};

// `bytes` must not be empty.
Character FirstCharacter(std::string_view bytes);
std::string EncodeCharacter(int32_t code);
size_t CountCharacters(std::string_view bytes);
// As Python's str.isspace.
bool IsSpace(int32_t code);
// Like string_view::find, but in linear time.
size_t Find(std::string_view bytes, std::string_view part, size_t from = 0);

enum class Ends { kLeft, kRight, kBoth };

// What is left of `bytes` without the `unwanted` characters at its ends.
ByteRange Unstripped(std::string_view bytes, Ends ends,
                     const std::function<bool(int32_t)>& unwanted = IsSpace);

// A string that remembers which of its bytes came from the caller.
//
// It stops growing once it is longer than kMaxTextBytes, so code that builds one needs no checks of
// its own: Budget::Admit refuses the result.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool from_caller = false) { Append(bytes, from_caller); }

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  const std::vector<ByteRange>& caller_ranges() const { return caller_ranges_; }

  // Whether this is Jinja's Markup, which escapes for HTML whatever `+` joins to it.
  bool markup() const { return markup_; }
  void MakeMarkup() { markup_ = true; }

  void Append(std::string_view bytes, bool from_caller = false);
  void Append(const Text& other) { Append(other, {0, other.size()}); }
  void Append(const Text& other, ByteRange part);
  Text Slice(ByteRange part) const;

  // Replaces each character in turn. A replacement has the origin of the character it replaces.
  Text Rewrite(const std::function<std::string(Character)>& replacement) const;

 private:
  void Mark(ByteRange range);

  std::string bytes_;
  std::vector<ByteRange> caller_ranges_;
  bool markup_ = false;
};

Text Upper(const Text& text);
Text Lower(const Text& text);
// Upper case for the first character and each one after a `boundary`, lower case for the others.
Text Capitalize(const Text& text, bool (*boundary)(int32_t));
// Markup in which HTML's special characters are entities. Markup itself is left as it is.
Text EscapeHtml(const Text& text);

}  // namespace isofuse::jinja
