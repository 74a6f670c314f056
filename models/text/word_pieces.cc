#include "models/text/word_pieces.h"

#include <algorithm>
#include <string>

#include "models/text/utf8.h"

namespace isofuse {

WordPieces::WordPieces(std::span<const std::string> pieces, const std::vector<bool>& special,
                       TokenId unknown)
    : ids_(pieces.size()), unknown_(unknown) {
  for (TokenId id = 0; id < pieces.size(); ++id) {
    if (!special[id]) ids_.Add(pieces[id], id);
  }
}

void WordPieces::Encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (word == " ") return;
  if (std::ssize(word) - std::ranges::count_if(word, IsContinuation) > kMaxWordCharacters) {
    return tokens.push_back(unknown_);
  }
  const size_t before = tokens.size();
  for (std::string rest = std::string(" ").append(word); !rest.empty();) {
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
