#pragma once

#include <string_view>
#include <vector>

#include "models/text/token_index.h"
#include "models/text/tokenizer_spec.h"

namespace isofuse {

// BERT's WordPiece: a word is cut into the longest tokens, from the left.
class WordPieces {
 public:
  static constexpr int kMaxWordCharacters = 100;  // A longer word is unknown.

  WordPieces(const TokenizerSpec& spec, const std::vector<bool>& special);

  void Encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  TokenIndex ids_;
  TokenId unknown_;
  // A vocabulary marks either the tokens that start a word or the others.
  std::string_view first_mark_;
  std::string_view later_mark_;
};

}  // namespace isofuse
