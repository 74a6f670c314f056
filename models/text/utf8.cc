#include "models/text/utf8.h"

#include <utf8proc.h>

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "absl/strings/str_format.h"

namespace isofuse {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

bool BeginsLongCharacter(uint8_t byte) { return byte >= 0xC2 && byte <= 0xF4; }

// The limits on a second byte rule out overlong forms, surrogates and codes past U+10FFFF.
bool MayFollow(uint8_t lead, int index, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (index > 1) return true;
  if (lead == 0xE0) return byte >= 0xA0;
  if (lead == 0xED) return byte < 0xA0;
  if (lead == 0xF0) return byte >= 0x90;
  return lead != 0xF4 || byte < 0x90;
}

}  // namespace

Utf8Character FirstCharacter(std::string_view text) {
  const uint8_t lead = text[0];
  if (!BeginsLongCharacter(lead)) return {.code = lead, .size = 1, .whole = lead < 0x80};
  const int size = std::countl_one(lead);
  char32_t code = lead & (0x7F >> size);
  for (int i = 1; i < size; ++i) {
    if (i == text.size() || !MayFollow(lead, i, text[i])) return {.size = i};
    code = code << 6 | (text[i] & 0x3F);
  }
  return {.code = code, .size = size, .whole = true};
}

bool IsWhiteSpace(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

void AppendCharacter(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

absl::Status ValidateUtf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    if (static_cast<uint8_t>(text[offset]) < 0x80) {
      ++offset;
      continue;
    }
    const Utf8Character character = FirstCharacter(text.substr(offset));
    if (!character.whole) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the text is not valid UTF-8: byte 0x%02X at offset %d",
                          static_cast<uint8_t>(text[offset]), offset));
    }
    offset += character.size;
  }
  return absl::OkStatus();
}

std::string Utf8Stream::Push(std::string_view bytes) {
  unfinished_ += bytes;
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Character character = FirstCharacter(rest);
    if (!character.whole && character.size == rest.size() && BeginsLongCharacter(rest[0])) break;
    text += character.whole ? rest.substr(0, character.size) : kReplacement;
    rest.remove_prefix(character.size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Utf8Stream::Finish() {
  return std::string(std::exchange(unfinished_, "").empty() ? "" : kReplacement);
}

}  // namespace isofuse
