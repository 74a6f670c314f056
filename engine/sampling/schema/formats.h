#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/sampling/schema/budget.h"

namespace isofuse::schema {

// A value of the keyword "format", as two patterns.
struct Format {
  std::string sound;          // Only texts that every validator takes match this.
  std::string_view apparent;  // Every text that some validator takes matches this.
  int most_characters = kUnbounded;
};

// JSON Schema asks that an unknown format be ignored.
std::optional<Format> FindFormat(std::string_view name);

}  // namespace isofuse::schema
