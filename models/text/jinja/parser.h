#pragma once

#include <string_view>

#include "models/text/jinja/syntax.h"

namespace isofuse::jinja {

absl::StatusOr<Block> Parse(std::string_view source);

}  // namespace isofuse::jinja
