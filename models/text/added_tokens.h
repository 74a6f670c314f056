#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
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

  bool empty() const { return entries_.empty(); }

  // Hands over each segment, until `take` fails. Tokens that are special or `guarded` are passed
  // over where they overlap `literal`.
  absl::Status Split(std::string_view text, std::span<const ByteRange> literal,
                     std::span<const TokenId> guarded,
                     absl::FunctionRef<absl::Status(const Segment&)> take) const;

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
};

}  // namespace isofuse
