#pragma once

#include <string_view>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// Reads JSON as Python does, keeping the order of keys. Its strings are the caller's.
Result ParseJson(std::string_view json);

}  // namespace isofuse::jinja
