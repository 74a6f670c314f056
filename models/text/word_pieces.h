#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/token_index.h"

namespace isofuse {

// BERT's WordPiece: a word is cut into the longest tokens, from the left.
class WordPieces {
 public:
  static constexpr int kMaxWordCharacters = 100;  // A longer word is unknown.

  // `pieces` has the bytes of each token. One that starts a word has a space before it.
  WordPieces(std::span<const std::string> pieces, const std::vector<bool>& special,
             TokenId unknown);

  void Encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  TokenIndex ids_;
  TokenId unknown_;
};

}  // namespace isofuse
