#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/status.h"
#include "models/text/token_index.h"
#include "models/text/tokenizer_spec.h"

namespace isofuse {

// Byte-pair encoding. A word starts as one token for each byte or character; then the neighbours
// with the lowest rank are merged, the leftmost first, until none can be. A heap of candidates over
// a linked list makes that O(n log n).
class Bpe {
 public:
  class Encoder;

  // No word becomes a token that is `special`, so that its spelling can stay ordinary text.
  static absl::StatusOr<Bpe> Create(const TokenizerSpec& spec, const std::vector<bool>& special);

 private:
  struct Merge {
    TokenId left = kNoToken;
    TokenId right = kNoToken;
    int32_t rank = -1;
    TokenId result = kNoToken;
  };

  // The low bytes of a spelling's first and last characters.
  struct Ends {
    uint8_t first = 0;
    uint8_t last = 0;
  };

  absl::Status AddUnits(const TokenizerSpec& spec, const TokenIndex& ids);
  absl::Status AddListedMerges(const TokenizerSpec& spec, const TokenIndex& ids);
  absl::Status AddScoredMerges(const TokenizerSpec& spec, const TokenIndex& ids);
  void IndexMerges(const TokenizerSpec& spec);
  void AddWholeWords(const TokenizerSpec& spec, const std::vector<bool>& special);

  const Merge* Find(TokenId left, TokenId right) const;
  int Seam(TokenId left, TokenId right) const { return ends_[left].last << 8 | ends_[right].first; }

  std::array<TokenId, 256> bytes_{};
  std::unordered_map<char32_t, TokenId> characters_;  // Empty for Alphabet::kBytes.
  std::vector<Merge> merges_;                         // By left token, then by right.
  std::vector<int> first_merges_;                     // For each left token, and one more.
  std::vector<Ends> ends_;
  std::bitset<1 << 16> seams_;  // Those that some merge closes.
  TokenIndex whole_words_;      // Empty without ignore_merges.
};

// Encodes word after word, keeping its memory.
class Bpe::Encoder {
 public:
  // Appends to `tokens`, but none that is `guarded`.
  Encoder(const Bpe& bpe, std::span<const TokenId> guarded, std::vector<TokenId>& tokens)
      : bpe_(bpe), guarded_(guarded), tokens_(tokens) {}

  // `word` is valid UTF-8. May stop early once there are more than `limit` tokens.
  void Encode(std::string_view word, size_t limit);

 private:
  struct Symbol {
    TokenId token;
    int previous;
    int next;
    const Merge* merge = nullptr;  // With the next symbol.
  };
  using Candidate = std::pair<int32_t, int>;  // A rank, and the left symbol's index.

  bool IsGuarded(TokenId token) const;
  void AppendCharacters(std::string_view word, size_t limit);
  void Append(TokenId token);
  void Propose(int index);
  void MergeWithNext(int index);
  void Flush();

  const Bpe& bpe_;
  std::span<const TokenId> guarded_;
  std::vector<TokenId>& tokens_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

}  // namespace isofuse
