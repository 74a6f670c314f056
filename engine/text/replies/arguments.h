// From the arguments of a call, in a model's own syntax, to JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/text/replies/conventions.h"
#include "models/text/jinja/value.h"

namespace isofuse {

// Takes them from the start of `text`, and gives a valid JSON object or nothing. XML leaves it to
// `schema` whether 12 is a number or a string.
std::optional<std::string> TakeArguments(std::string_view& text, ArgumentSyntax syntax,
                                         const jinja::Value& schema);

// Takes `literal` from the start of `text`, if it is there.
bool Take(std::string_view& text, std::string_view literal);

// Takes and gives the white space at the start of `text`.
std::string_view TakeSpace(std::string_view& text);

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

}  // namespace isofuse
