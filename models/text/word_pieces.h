#pragma once

#include <string_view>
#include <vector>

#include "models/text/token_index.h"
#include "models/text/tokenizer_spec.h"

namespace isofuse {

// BERT's WordPiece: a word is cut into the longest tokens, from the left.
class WordPieces {
 public:
  // A token that starts a word is spelled with kSpaceMark.
  WordPieces(const TokenizerSpec& spec, const std::vector<bool>& special);

  void Encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  TokenIndex ids_;
  TokenId unknown_;
};

}  // namespace isofuse
