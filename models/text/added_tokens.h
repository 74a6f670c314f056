#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

// Finds added tokens in text: the leftmost first, and there the longest.
class AddedTokens {
 public:
  // Ordinary text, which may be empty, and the token that ends it unless the whole text ends there.
  struct Segment {
    size_t begin = 0;
    std::string_view text;
    std::optional<TokenId> token;
  };

  AddedTokens() = default;

  // `normalizer` gives the spellings to look for.
  AddedTokens(std::span<const AddedToken> tokens, const NormalizerSpec& normalizer);

  bool has_special() const { return has_special_; }

  // Special tokens that overlap `literal` are passed over.
  std::vector<Segment> Split(std::string_view text, std::span<const ByteRange> literal) const;

 private:
  struct Entry {
    std::string text;
    TokenId id;
    bool special;
    bool strips_left;
    bool strips_right;
  };

  const Entry* LongestPrefix(std::string_view text) const;

  std::vector<Entry> entries_;  // Sorted by text.
  std::bitset<256> first_bytes_;
  bool has_special_ = false;
};

}  // namespace isofuse
