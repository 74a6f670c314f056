#include "models/text/added_tokens.h"

#include <algorithm>
#include <cstdint>

#include "models/text/normalizer.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

size_t LeadingSpaceBytes(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Utf8Character character = FirstCharacter(text.substr(size));
    if (!IsWhiteSpace(character.code)) break;
    size += character.size;
  }
  return size;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  size_t kept = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Utf8Character character = FirstCharacter(text.substr(offset));
    offset += character.size;
    if (!IsWhiteSpace(character.code)) kept = offset;
  }
  return text.substr(0, kept);
}

bool Overlaps(std::span<const ByteRange> ranges, ByteRange match) {
  auto range = std::ranges::upper_bound(ranges, match.begin, {}, &ByteRange::end);
  for (; range != ranges.end() && range->begin < match.end; ++range) {
    if (range->begin < range->end) return true;
  }
  return false;
}

}  // namespace

AddedTokens::AddedTokens(std::span<const AddedToken> tokens, const NormalizerSpec& normalizer) {
  for (const AddedToken& token : tokens) {
    if (token.text.empty()) continue;
    entries_.push_back({Normalize(normalizer, token.text), token.id, token.special,
                        token.strips_left, token.strips_right});
    first_bytes_.set(static_cast<uint8_t>(entries_.back().text[0]));
  }
  std::ranges::stable_sort(entries_, {}, &Entry::text);
}

const AddedTokens::Entry* AddedTokens::LongestPrefix(std::string_view text) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;  // Those that begin with text's first i bytes.
  for (size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
    const auto next_byte = [i](const Entry& entry) {
      return i < entry.text.size() ? static_cast<uint8_t>(entry.text[i]) : -1;
    };
    const int byte = static_cast<uint8_t>(text[i]);
    candidates = {std::ranges::lower_bound(candidates, byte, {}, next_byte),
                  std::ranges::upper_bound(candidates, byte, {}, next_byte)};
    if (!candidates.empty() && candidates[0].text.size() == i + 1) longest = candidates.data();
  }
  return longest;
}

absl::Status AddedTokens::Split(std::string_view text, std::span<const ByteRange> literal,
                                std::span<const TokenId> guarded,
                                absl::FunctionRef<absl::Status(const Segment&)> take) const {
  size_t begin = 0;
  for (size_t offset = 0; offset < text.size();) {
    const bool may_match = first_bytes_[static_cast<uint8_t>(text[offset])];
    const Entry* entry = may_match ? LongestPrefix(text.substr(offset)) : nullptr;
    const ByteRange match = {offset, offset + (entry != nullptr ? entry->text.size() : 1)};
    offset = match.end;
    if (entry == nullptr) continue;
    if (Overlaps(literal, match) && (entry->special || std::ranges::count(guarded, entry->id) > 0))
      continue;

    const std::string_view before = text.substr(begin, match.begin - begin);
    RETURN_IF_ERROR(
        take({begin, entry->strips_left ? WithoutTrailingSpace(before) : before, entry->id}));
    if (entry->strips_right) offset += LeadingSpaceBytes(text.substr(offset));
    begin = offset;
  }
  return take({begin, text.substr(begin), std::nullopt});
}

}  // namespace isofuse
