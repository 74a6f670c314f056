#pragma once

#include <string_view>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// Reads JSON as Python does, keeping the order of keys. `from_message` is the origin of its
// strings.
Result ParseJson(std::string_view json, bool from_message);

}  // namespace isofuse::jinja
