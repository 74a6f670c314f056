#include "models/text/alphabet.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/str_format.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

// The 188 visible Latin-1 characters stand for themselves; the other bytes, in order, are spelled
// from U+0100 up.
constexpr std::array<char32_t, 256> kCodeOfByte = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < codes.size(); ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = visible ? byte : spare++;
  }
  return codes;
}();

constexpr auto kByteOfCode = [] {
  std::array<int, std::ranges::max(kCodeOfByte) + 1> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < kCodeOfByte.size(); ++byte) bytes[kCodeOfByte[byte]] = byte;
  return bytes;
}();

// A spelling with a character from outside the alphabet stands for itself.
std::string UnspellBytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto [code, size, whole] = FirstCharacter(rest);
    if (!whole || code >= kByteOfCode.size() || kByteOfCode[code] < 0) return std::string(spelling);
    bytes += static_cast<char>(kByteOfCode[code]);
    rest.remove_prefix(size);
  }
  return bytes;
}

std::string UnspellCharacters(std::string_view spelling) {
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>')) {
    uint8_t byte = 0;
    if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) {
      return {static_cast<char>(byte)};
    }
  }
  std::string bytes;
  while (!spelling.empty()) {
    const bool is_mark = spelling.starts_with(kSpaceMark);
    bytes += is_mark ? ' ' : spelling[0];
    spelling.remove_prefix(is_mark ? kSpaceMark.size() : 1);
  }
  return bytes;
}

}  // namespace

std::string SpellByte(Alphabet alphabet, uint8_t byte) {
  if (alphabet == Alphabet::kCharacters) return absl::StrFormat("<0x%02X>", byte);
  const char32_t code = kCodeOfByte[byte];
  if (code < 0x80) return {static_cast<char>(code)};
  return {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 0x3F))};
}

std::string BytesOf(Alphabet alphabet, std::string_view spelling) {
  if (alphabet == Alphabet::kWordPieces && !spelling.empty()) {
    const bool continues = spelling.starts_with(kContinuationMark);
    return continues ? std::string(spelling.substr(kContinuationMark.size()))
                     : std::string(" ").append(spelling);
  }
  return alphabet == Alphabet::kBytes ? UnspellBytes(spelling) : UnspellCharacters(spelling);
}

}  // namespace isofuse
