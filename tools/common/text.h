// Text from users and files.
#pragma once

#include <string>
#include <string_view>

#include "tools/common/descriptor.h"

namespace isofuse::tools {

inline constexpr size_t kMaxFileBytes = size_t{64} << 20;

// In these four, "-" is standard input.
std::string InputName(const std::string& path);
Descriptor OpenInput(const std::string& path);
// A file's bytes, refused past kMaxFileBytes.
std::string ReadFile(const std::string& path);
// Likewise its UTF-8, without a byte order mark.
std::string ReadText(const std::string& path);

// How many of the first bytes are UTF-8.
size_t ValidPrefix(std::string_view bytes);

// `bytes` without a byte order mark. `source` names them if they are not UTF-8.
std::string_view CheckText(std::string_view bytes, const std::string& source);

// Fit for a message: in quotes, on one line and cut short.
std::string Quoted(std::string_view text);

// Spells out what a terminal would obey: control characters, and bytes that are not UTF-8. Line
// feeds and tabs stay, carriage returns go, and JSON keeps its meaning.
std::string Harmless(std::string_view text);

}  // namespace isofuse::tools
