#pragma once

#include <array>
#include <string_view>

namespace isofuse {

// A GGUF names its pre-tokenizer, and the name stands for all of this.
struct PreTokenizer {
  std::string_view names;                    // With spaces between them.
  std::array<std::string_view, 6> patterns;  // Those that are not empty, in order.
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;           // Unless the file says otherwise.
  bool spells_characters = false;  // As SentencePiece does, and not bytes.
};

// Null if the name is unknown.
const PreTokenizer* FindPreTokenizer(std::string_view name);

}  // namespace isofuse
