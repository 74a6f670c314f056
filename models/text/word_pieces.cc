#include "models/text/word_pieces.h"

#include <algorithm>
#include <string>

namespace isofuse {
namespace {

constexpr int kMaxWordCharacters = 100;

}  // namespace

WordPieces::WordPieces(const TokenizerSpec& spec, const std::vector<bool>& special)
    : ids_(spec.tokens.size()), unknown_(*spec.unknown_word) {
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (!special[id]) ids_.Add(spec.tokens[id], id);
  }
}

void WordPieces::Encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (word == " ") return;
  if (std::ranges::count_if(word, [](char byte) { return (byte & 0xC0) != 0x80; }) >
      kMaxWordCharacters) {
    return tokens.push_back(unknown_);
  }
  const size_t before = tokens.size();
  for (std::string rest = std::string(kSpaceMark).append(word); !rest.empty();) {
    std::string_view piece = rest;
    while (!piece.empty() && ids_.Find(piece) == kNoToken) piece.remove_suffix(1);
    if (piece.empty()) {
      tokens.resize(before);
      return tokens.push_back(unknown_);
    }
    tokens.push_back(ids_.Find(piece));
    rest.erase(0, piece.size());
  }
}

}  // namespace isofuse
