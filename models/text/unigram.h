#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "models/text/token_index.h"
#include "models/text/tokenizer_spec.h"

namespace isofuse {

// SentencePiece's Unigram: a word is cut into the tokens whose scores have the highest sum.
class Unigram {
 public:
  // The spec has a score for each token. No word becomes one that is `special`.
  Unigram(const TokenizerSpec& spec, const std::vector<bool>& special);

  // Neighbouring characters that have no token become one unknown token.
  void Encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  TokenIndex ids_;
  std::vector<float> scores_;
  size_t longest_ = 0;
  TokenId unknown_;
  double unknown_score_;
};

}  // namespace isofuse
