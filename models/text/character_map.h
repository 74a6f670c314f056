#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"

namespace isofuse {

// SentencePiece's "precompiled" normaliser: a double-array trie from characters to replacements.
class CharacterMap {
 public:
  // The trie's size in bytes, the trie, and the replacements, each ended by a zero.
  static absl::StatusOr<CharacterMap> Parse(std::string_view bytes);

  // `text` is valid UTF-8, and so is the result.
  std::string Apply(std::string_view text) const;

 private:
  std::optional<std::string_view> ReplacementOfShortestPrefix(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace isofuse
