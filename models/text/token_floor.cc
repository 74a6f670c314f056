#include "models/text/token_floor.h"

#include <algorithm>

namespace isofuse {
namespace {

constexpr uint64_t kWholeToken = 1 << 20;
constexpr size_t kMostNfcShrinkage = 4;

// Those of the white space that an added token may take from its sides.
constexpr std::string_view kSpaceBytes =
    "\t\n\v\f\r \u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
    "\u200A\u2028\u2029\u202F\u205F\u3000";

// For each byte, the most text that a token with it stands for.
std::array<size_t, 256> LongestTokens(Alphabet alphabet, std::span<const std::string> tokens) {
  std::array<size_t, 256> longest{};
  for (const std::string& token : tokens) {
    // A space may have been written as its mark.
    const size_t marks = alphabet == Alphabet::kCharacters ? std::ranges::count(token, ' ') : 0;
    const size_t size = token.size() + marks * (kSpaceMark.size() - 1);
    for (const uint8_t byte : token) longest[byte] = std::max(longest[byte], size);
    if (marks == 0) continue;
    for (const uint8_t byte : kSpaceMark) longest[byte] = std::max(longest[byte], size);
  }
  return longest;
}

}  // namespace

TokenFloor::TokenFloor(const TokenizerSpec& spec, std::span<const std::string> tokens) {
  const std::array<size_t, 256> longest = LongestTokens(spec.alphabet, tokens);
  std::array<bool, 256> has_token{};
  for (const std::string& token : tokens) {
    if (token.size() == 1) has_token[static_cast<uint8_t>(token[0])] = true;
  }
  const size_t longest_of_all = std::ranges::max(longest);
  for (size_t byte = 0; byte < longest.size(); ++byte) {
    if (!has_token[byte]) continue;
    words_[byte] = kWholeToken / longest[byte];
    segment_[byte] =
        spec.normalizer.nfc ? kWholeToken / (longest_of_all * kMostNfcShrinkage) : words_[byte];
  }
  raw_ = segment_;
  for (const AddedToken& token : spec.added) {
    if (!token.strips_left && !token.strips_right) continue;
    for (const uint8_t byte : kSpaceBytes) {
      raw_[byte] = 0;
      if (token.normalized) segment_[byte] = 0;
    }
  }
}

bool TokenFloor::Exceeds(const Shares& shares, std::string_view text, size_t limit) {
  if (text.size() <= limit) return false;
  uint64_t sum = 0;
  return std::ranges::any_of(
      text, [&](uint8_t byte) { return (sum += shares[byte]) > limit * kWholeToken; });
}

}  // namespace isofuse
