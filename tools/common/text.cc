#include "tools/common/text.h"

#include <fcntl.h>
#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace isofuse::tools {
namespace {

// The first character of `text` and its size, which is negative if it is not UTF-8.
std::pair<int32_t, ssize_t> FirstCharacter(std::string_view text) {
  if (static_cast<uint8_t>(text[0]) < 0x80) return {text[0], 1};
  int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return {code, size};
}

}  // namespace

std::string InputName(const std::string& path) { return path == "-" ? "standard input" : path; }

Descriptor OpenInput(const std::string& path) {
  const int number = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return {number, InputName(path)};
}

std::string ReadFile(const std::string& path) {
  Descriptor file = OpenInput(path);
  std::string text;
  for (std::string_view piece; !(piece = file.Read()).empty(); text += piece) {
    if (text.size() + piece.size() > kMaxFileBytes) {
      throw Failure(
          absl::StrFormat("%s is larger than %d MiB", InputName(path), kMaxFileBytes >> 20));
    }
  }
  return text;
}

std::string ReadText(const std::string& path) {
  std::string text = ReadFile(path);
  text.erase(0, text.size() - CheckText(text, InputName(path)).size());
  return text;
}

size_t ValidPrefix(std::string_view bytes) {
  size_t offset = 0;
  while (offset < bytes.size()) {
    const ssize_t size = FirstCharacter(bytes.substr(offset)).second;
    if (size < 0) break;
    offset += size;
  }
  return offset;
}

std::string_view CheckText(std::string_view bytes, const std::string& source) {
  if (const size_t offset = ValidPrefix(bytes); offset < bytes.size()) {
    throw Failure(absl::StrFormat("%s is not valid UTF-8: byte 0x%02X at offset %d", source,
                                  static_cast<uint8_t>(bytes[offset]), offset));
  }
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  return absl::StrFormat("\"%s%s\"", absl::CHexEscape(std::string(text.substr(0, kMaxBytes))),
                         text.size() > kMaxBytes ? "..." : "");
}

std::string Harmless(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, size] = FirstCharacter(text);
    if (size < 0) {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[0]));
    } else if (code == '\n' || code == '\t' || utf8proc_category(code) != UTF8PROC_CATEGORY_CC) {
      shown += text.substr(0, size);
    } else if (code != '\r') {
      absl::StrAppendFormat(&shown, "\\u%04x", code);
    }
    text.remove_prefix(std::max<ssize_t>(size, 1));
  }
  return shown;
}

}  // namespace isofuse::tools
