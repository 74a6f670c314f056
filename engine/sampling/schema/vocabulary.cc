#include "engine/sampling/schema/vocabulary.h"

#include <algorithm>
#include <optional>

namespace isofuse::schema {
namespace {

// None has what JSON escapes, and the only white space is the plain space.
constexpr auto kAlphabet = std::to_array<ByteRanges>({"  ",
                                                      "az",
                                                      "AZ",
                                                      "09",
                                                      "!!",
                                                      "#/",
                                                      ":@",
                                                      "[[",
                                                      "]`",
                                                      "{~",
                                                      "\xC2\xC2\xA1\xBF",
                                                      "\xC3\xDF\x80\xBF",
                                                      "\xE0\xE0\xA0\xBF\x80\xBF",
                                                      "\xE1\xE1\x80\x99\x80\xBF",
                                                      "\xE1\xE1\x9B\xBF\x80\xBF",
                                                      "\xE2\xE2\x80\x80\x8B\xA7",
                                                      "\xE2\xE2\x82\xBF\x80\xBF",
                                                      "\xE3\xE3\x80\x80\x81\xBF",
                                                      "\xE3\xE3\x81\xBF\x80\xBF",
                                                      "\xE4\xEC\x80\xBF\x80\xBF",
                                                      "\xED\xED\x80\x9F\x80\xBF",
                                                      "\xEF\xEF\xBC\xBF\x80\xBF",
                                                      "\xF0\xF0\x90\xBF\x80\xBF\x80\xBF"});

// The part of it that each slice has: small letters, letters and all, each without and with space.
constexpr std::array<std::pair<size_t, size_t>, 6> kSliceParts = {
    {{1, 2}, {0, 2}, {1, 3}, {0, 3}, {1, kAlphabet.size()}, {0, kAlphabet.size()}}};

bool StartsWithOneOf(std::string_view text, ByteRanges ranges) {
  if (2 * text.size() < ranges.size()) return false;
  for (size_t i = 0; 2 * i < ranges.size(); ++i) {
    const uint8_t byte = text[i];
    if (byte < static_cast<uint8_t>(ranges[2 * i]) ||
        byte > static_cast<uint8_t>(ranges[2 * i + 1]))
      return false;
  }
  return true;
}

// How many characters `text` has, if it belongs in `slice`.
std::optional<int> LengthIn(const Slice& slice, std::string_view text) {
  int length = 0;
  for (; !text.empty(); ++length) {
    const auto ranges = std::ranges::find_if(
        slice.alphabet, [&](ByteRanges each) { return StartsWithOneOf(text, each); });
    if (ranges == slice.alphabet.end() || length == kShortToken) return std::nullopt;
    text.remove_prefix(ranges->size() / 2);
  }
  return length;
}

// Takes its tokens out of `entries`.
void Fill(Slice& slice, TokenTrie::Entries& entries, size_t words) {
  slice.up_to.fill(TokenMask(words));
  TokenTrie::Entries own;
  std::erase_if(entries, [&](const auto& entry) {
    const std::optional<int> length = LengthIn(slice, entry.first);
    if (length) Allow(slice.up_to[*length], own.emplace_back(entry).second);
    return length.has_value();
  });
  for (int length = 1; length <= kShortToken; ++length) {
    for (size_t i = 0; i < words; ++i) slice.up_to[length][i] |= slice.up_to[length - 1][i];
  }
  slice.trie = TokenTrie(std::move(own));
}

}  // namespace

TokenTrie::TokenTrie(Entries entries) {
  std::ranges::sort(entries);
  std::vector<uint32_t> path;  // The nodes of the last token.
  const auto cut_path = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view previous;
  for (const auto& [bytes, token] : entries) {
    // Tokens with equal bytes get a last node each.
    cut_path(std::min<size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin(),
                              bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes_.push_back(
          {-1, 0, static_cast<uint16_t>(path.size()), static_cast<uint8_t>(bytes[path.size()])});
      path.push_back(nodes_.size() - 1);
    }
    nodes_.back().token = token;
    previous = bytes;
  }
  cut_path(0);
}

SortedVocabulary::SortedVocabulary(Tokenizer source, int size, std::vector<TokenId> ends)
    : tokenizer(std::move(source)), size(size), end_tokens(std::move(ends)) {
  std::erase_if(end_tokens, [&](TokenId token) { return token >= size; });
  TokenTrie::Entries texts;
  TokenTrie::Entries special;
  for (TokenId token = 0; token < size; ++token) {
    const std::string_view bytes = tokenizer.Bytes(token);
    const bool is_marker = tokenizer.IsSpecial(token) || std::ranges::count(end_tokens, token) > 0;
    if (!bytes.empty()) (is_marker ? special : texts).emplace_back(bytes, token);
  }
  for (size_t i = 0; i < slices.size(); ++i) {
    const auto [first, end] = kSliceParts[i];
    slices[i].alphabet = std::span(kAlphabet).subspan(first, end - first);
    Fill(slices[i], texts, (size + 63) / 64);
  }
  const auto longer = std::ranges::partition(
      texts, [](const auto& entry) { return entry.first.size() <= kShortToken; });
  other_short = TokenTrie({texts.begin(), longer.begin()});
  other_long = TokenTrie({longer.begin(), longer.end()});
  markers = TokenTrie(std::move(special));
}

}  // namespace isofuse::schema
