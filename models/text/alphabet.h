// Between a vocabulary's spellings and the bytes that they stand for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

std::string SpellByte(Alphabet alphabet, uint8_t byte);

std::string BytesOf(Alphabet alphabet, std::string_view spelling);

}  // namespace isofuse
