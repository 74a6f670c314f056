#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

// BERT's WordPiece: a word is cut into the longest tokens, from the left.
class WordPieces {
 public:
  // A token that starts a word is spelled with kSpaceMark.
  WordPieces(const TokenizerSpec& spec, const std::vector<bool>& special);

  void Encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  std::unordered_map<std::string, TokenId> ids_;
  TokenId unknown_;
};

}  // namespace isofuse
