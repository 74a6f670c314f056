#pragma once

#include <string>
#include <string_view>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

// `text` is valid UTF-8.
std::string Normalize(const NormalizerSpec& spec, std::string_view text);

}  // namespace isofuse
