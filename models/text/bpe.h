#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/status.h"
#include "models/text/tokenizer_spec.h"

namespace isofuse {

// Byte-pair encoding. A word starts as one token for each byte or character; then the neighbours
// with the lowest rank are merged, the leftmost first, until none can be. A heap of candidates over
// a linked list makes that O(n log n).
class Bpe {
 public:
  // No word becomes a token that is `special`, so that its spelling can stay ordinary text.
  static absl::StatusOr<Bpe> Create(const TokenizerSpec& spec, const std::vector<bool>& special);

  // Appends to `tokens`. Each word is valid UTF-8.
  void Encode(std::span<const std::string_view> words, std::vector<TokenId>& tokens) const;

 private:
  static constexpr TokenId kNone = -1;

  struct Merge {
    int32_t rank = -1;
    TokenId result = kNone;
  };

  class Word;
  using IdsBySpelling = absl::flat_hash_map<std::string_view, TokenId>;

  absl::Status AddUnits(const TokenizerSpec& spec, const IdsBySpelling& ids);
  absl::Status AddListedMerges(const TokenizerSpec& spec, const IdsBySpelling& ids);
  absl::Status AddScoredMerges(const TokenizerSpec& spec, IdsBySpelling ids);
  void AddWholeWords(const TokenizerSpec& spec, const std::vector<bool>& special);
  void Spell(std::string_view text, Word& word) const;

  std::array<TokenId, 256> bytes_{};
  absl::flat_hash_map<char32_t, TokenId> characters_;  // Empty for Alphabet::kBytes.
  absl::flat_hash_map<std::pair<TokenId, TokenId>, Merge> merges_;
  absl::flat_hash_map<std::string, TokenId> whole_words_;  // Empty without ignore_merges.
};

}  // namespace isofuse
