// What a GGUF leaves unsaid about its markers, and their spellings tell.
#pragma once

#include <string_view>
#include <vector>

#include "models/text/tokenizer.h"

namespace isofuse {

// Whether `spelling` is that of a token which ends replies in some family.
bool SpellsEndMarker(std::string_view spelling);

// Whether a token so spelled is a marker, even if its file calls it an ordinary piece of text.
bool SpellsMarker(std::string_view spelling);

// Conversion to GGUF keeps one of a model's end tokens. This finds the others.
std::vector<TokenId> EndMarkers(const Tokenizer& tokenizer);

}  // namespace isofuse
