// A vocabulary arranged so that a state's tokens are found without trying each.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "models/text/tokenizer.h"

namespace isofuse::schema {

// A bit for each token.
using TokenMask = std::vector<uint64_t>;

inline void Allow(TokenMask& mask, TokenId token) { mask[token / 64] |= uint64_t{1} << token % 64; }
inline bool Allows(const TokenMask& mask, TokenId token) {
  return (mask[token / 64] >> token % 64 & 1) != 0;
}

// Tokens by their bytes. Each node is followed by those below it.
class TokenTrie {
 public:
  struct Node {
    TokenId token;  // The one that ends here, or -1.
    uint32_t end;   // Of the nodes below it.
    uint16_t depth;
    uint8_t byte;
  };

  using Entries = std::vector<std::pair<std::string_view, TokenId>>;

  TokenTrie() = default;
  explicit TokenTrie(Entries entries);

  std::span<const Node> nodes() const { return nodes_; }

 private:
  std::vector<Node> nodes_;
};

// All but a few tokens have no more characters than this.
inline constexpr int kShortToken = 32;

// Some characters of one length: for each of their bytes, the first and last value.
using ByteRanges = std::string_view;

// The short tokens that are made of one alphabet. Within a string, all are allowed or all those
// up to some length, and a look at the alphabet alone tells which.
struct Slice {
  std::span<const ByteRanges> alphabet;
  TokenTrie trie;
  std::array<TokenMask, kShortToken + 1> up_to;  // By their number of characters.
};

struct SortedVocabulary {
  // Leaves out ids from `size` on.
  SortedVocabulary(Tokenizer source, int size, std::vector<TokenId> ends);

  Tokenizer tokenizer;
  int size;
  std::vector<TokenId> end_tokens;
  std::array<Slice, 6> slices;  // A token is in the first that can have it.
  TokenTrie other_short;
  TokenTrie other_long;
  TokenTrie markers;  // The special tokens and the end tokens.
};

}  // namespace isofuse::schema
