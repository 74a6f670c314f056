#include "models/text/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "absl/strings/str_split.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

// `tokenizers` looks up a grapheme as a whole only if it has at most this many bytes.
constexpr size_t kMaxMappedGrapheme = 5;
constexpr size_t kMaxReplacementBytes = 64;

struct TrieUnit {
  uint32_t label() const { return bits & 0x800000FF; }
  bool has_leaf() const { return (bits & 0x100) != 0; }
  uint32_t offset() const { return bits >> 10 << ((bits & 0x200) >> 6); }
  uint32_t value() const { return bits & 0x7FFFFFFF; }

  uint32_t bits;
};

std::string_view FirstGrapheme(std::string_view text) {
  Utf8Character last = FirstCharacter(text);
  size_t size = last.size;
  for (int32_t state = 0; size < text.size(); size += last.size) {
    const Utf8Character next = FirstCharacter(text.substr(size));
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(last.code),
                                         static_cast<int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return text.substr(0, size);
}

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::Parse(std::string_view bytes) {
  const auto damaged = [] { return absl::InvalidArgumentError("the character map is damaged"); };
  uint32_t trie_bytes = 0;
  if (bytes.size() < sizeof(trie_bytes)) return damaged();
  std::memcpy(&trie_bytes, bytes.data(), sizeof(trie_bytes));
  bytes.remove_prefix(sizeof(trie_bytes));
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 || trie_bytes > bytes.size())
    return damaged();

  CharacterMap map;
  map.units_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(map.units_.data(), bytes.data(), trie_bytes);
  map.replacements_ = bytes.substr(trie_bytes);
  if (!ValidateUtf8(map.replacements_).ok()) return damaged();
  for (const absl::string_view replacement : absl::StrSplit(map.replacements_, '\0')) {
    if (replacement.size() > kMaxReplacementBytes) return damaged();
  }
  return map;
}

// What points outside the map, or into a character, is no replacement.
std::optional<std::string_view> CharacterMap::ReplacementOfShortestPrefix(
    std::string_view text) const {
  size_t node = TrieUnit{units_[0]}.offset();
  for (const uint8_t byte : text) {
    node ^= byte;
    if (byte == 0 || node >= units_.size()) break;
    const TrieUnit unit = {units_[node]};
    if (unit.label() != byte) break;
    node ^= unit.offset();
    if (!unit.has_leaf()) continue;
    if (node >= units_.size()) break;
    const size_t start = TrieUnit{units_[node]}.value();
    if (start >= replacements_.size() || IsContinuation(replacements_[start])) break;
    return &replacements_[start];
  }
  return std::nullopt;
}

std::string CharacterMap::Apply(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::string_view grapheme = FirstGrapheme(text);
    text.remove_prefix(grapheme.size());
    if (grapheme.size() <= kMaxMappedGrapheme) {
      if (const auto replacement = ReplacementOfShortestPrefix(grapheme)) {
        result += *replacement;
        continue;
      }
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, FirstCharacter(grapheme).size);
      grapheme.remove_prefix(character.size());
      result += ReplacementOfShortestPrefix(character).value_or(character);
    }
  }
  return result;
}

}  // namespace isofuse
