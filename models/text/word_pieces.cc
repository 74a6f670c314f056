#include "models/text/word_pieces.h"

#include <algorithm>
#include <string>

#include "models/text/utf8.h"

namespace isofuse {

WordPieces::WordPieces(const TokenizerSpec& spec, const std::vector<bool>& special)
    : ids_(spec.tokens.size()),
      unknown_(*spec.unknown),
      first_mark_(spec.alphabet == Alphabet::kWordPieces ? "" : kSpaceMark),
      later_mark_(spec.alphabet == Alphabet::kWordPieces ? kContinuationMark : "") {
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (!special[id]) ids_.Add(spec.tokens[id], id);
  }
}

void WordPieces::Encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (word == " ") return;
  if (std::ssize(word) - std::ranges::count_if(word, IsContinuation) > kMaxWordCharacters)
    return tokens.push_back(unknown_);
  const size_t before = tokens.size();
  for (std::string_view mark = first_mark_; !word.empty(); mark = later_mark_) {
    std::string piece = std::string(mark).append(word);
    while (piece.size() > mark.size() && ids_.Find(piece) == kNoToken) piece.pop_back();
    if (piece.size() == mark.size()) {
      tokens.resize(before);
      return tokens.push_back(unknown_);
    }
    tokens.push_back(ids_.Find(piece));
    word.remove_prefix(piece.size() - mark.size());
  }
}

}  // namespace isofuse
