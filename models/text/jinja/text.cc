#include "models/text/jinja/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "models/text/jinja/bounds.h"

namespace isofuse::jinja {

Character FirstCharacter(std::string_view bytes) {
  int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
  if (size <= 0) return {0xFFFD, bytes.substr(0, 1)};
  return {code, bytes.substr(0, size)};
}

std::string EncodeCharacter(int32_t code) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

size_t CountCharacters(std::string_view bytes) {
  size_t count = 0;
  for (; !bytes.empty(); ++count) bytes.remove_prefix(FirstCharacter(bytes).bytes.size());
  return count;
}

bool IsSpace(int32_t code) {
  const utf8proc_property_t* property = utf8proc_get_property(code);
  return property->category == UTF8PROC_CATEGORY_ZS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

size_t Find(std::string_view bytes, std::string_view part, size_t from) {
  const void* found = memmem(bytes.data() + from, bytes.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - bytes.data() : std::string_view::npos;
}

ByteRange Unstripped(std::string_view bytes, Ends ends,
                     const std::function<bool(int32_t)>& unwanted) {
  ByteRange kept{0, bytes.size()};
  while (ends != Ends::kRight && kept.begin < kept.end) {
    const Character first = FirstCharacter(bytes.substr(kept.begin));
    if (!unwanted(first.code)) break;
    kept.begin += first.bytes.size();
  }
  while (ends != Ends::kLeft && kept.begin < kept.end) {
    size_t last = kept.end - 1;
    while (last > kept.begin && (bytes[last] & 0xC0) == 0x80) --last;
    const Character character = FirstCharacter(bytes.substr(last));
    if (last + character.bytes.size() != kept.end || !unwanted(character.code)) break;
    kept.end = last;
  }
  return kept;
}

void Text::Append(std::string_view bytes, bool from_caller) {
  if (size() > kMaxTextBytes) return;
  if (from_caller) Mark({size(), size() + bytes.size()});
  bytes_ += bytes;
}

void Text::Append(const Text& other, ByteRange part) {
  if (size() > kMaxTextBytes) return;
  auto range = std::ranges::upper_bound(other.caller_ranges_, part.begin, {}, &ByteRange::end);
  for (; range != other.caller_ranges_.end() && range->begin < part.end; ++range) {
    Mark({size() + std::max(range->begin, part.begin) - part.begin,
          size() + std::min(range->end, part.end) - part.begin});
  }
  bytes_.append(other.bytes_, part.begin, part.end - part.begin);
}

Text Text::Slice(ByteRange part) const {
  Text slice;
  slice.Append(*this, part);
  slice.markup_ = markup_;
  return slice;
}

Text Text::Rewrite(const std::function<std::string(Character)>& replacement) const {
  Text rewritten;
  rewritten.markup_ = markup_;
  auto range = caller_ranges_.begin();
  for (size_t offset = 0; offset < size();) {
    while (range != caller_ranges_.end() && range->end <= offset) ++range;
    const Character character = FirstCharacter(std::string_view(bytes_).substr(offset));
    rewritten.Append(replacement(character),
                     range != caller_ranges_.end() && range->begin <= offset);
    offset += character.bytes.size();
  }
  return rewritten;
}

void Text::Mark(ByteRange range) {
  if (range.begin == range.end) return;
  if (!caller_ranges_.empty() && caller_ranges_.back().end == range.begin) {
    caller_ranges_.back().end = range.end;
  } else {
    caller_ranges_.push_back(range);
  }
}

Text Upper(const Text& text) {
  return text.Rewrite([](Character c) { return EncodeCharacter(utf8proc_toupper(c.code)); });
}

Text Lower(const Text& text) {
  return text.Rewrite([](Character c) { return EncodeCharacter(utf8proc_tolower(c.code)); });
}

Text Capitalize(const Text& text, bool (*boundary)(int32_t)) {
  bool starts_word = true;
  return text.Rewrite([&](Character c) {
    const int32_t code = starts_word ? utf8proc_totitle(c.code) : utf8proc_tolower(c.code);
    starts_word = boundary(c.code);
    return EncodeCharacter(code);
  });
}

Text EscapeHtml(const Text& text) {
  if (text.markup()) return text;
  Text escaped = text.Rewrite([](Character c) -> std::string {
    if (c.code == '&') return "&amp;";
    if (c.code == '<') return "&lt;";
    if (c.code == '>') return "&gt;";
    if (c.code == '"') return "&#34;";
    if (c.code == '\'') return "&#39;";
    return std::string(c.bytes);
  });
  escaped.MakeMarkup();
  return escaped;
}

}  // namespace isofuse::jinja
