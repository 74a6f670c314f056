#pragma once

#include <optional>
#include <span>
#include <string>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// As Python's str(). Undefined is the empty string.
absl::StatusOr<Text> ToText(const Value& value);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

absl::StatusOr<Text> ToJson(const Value& value, const JsonStyle& style);

// Python's `pattern % values`, with %s, %d and %%.
absl::StatusOr<Text> FormatPercent(const Text& pattern, std::span<const Value> values,
                                   Budget& budget);

// Python's pattern.format(*values, **named), with {}, {0} and {name}.
absl::StatusOr<Text> FormatBraces(const Text& pattern, std::span<const Value> values,
                                  const Dict& named, Budget& budget);

}  // namespace isofuse::jinja
