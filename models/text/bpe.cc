#include "models/text/bpe.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>

#include "absl/strings/str_cat.h"
#include "models/files/errors.h"
#include "models/text/alphabet.h"
#include "models/text/utf8.h"

namespace isofuse {

// The tokens of one word as they merge. Reused from word to word, to keep its memory.
class Bpe::Word {
 public:
  explicit Word(const Bpe& bpe) : bpe_(bpe) {}

  void Append(TokenId token) {
    if (token == kNone) return;
    const int index = static_cast<int>(symbols_.size());
    symbols_.push_back({.token = token, .previous = index - 1, .next = index + 1});
    Propose(index - 1);
  }

  // Merges, appends the result to `tokens`, and starts a new word.
  void Finish(std::vector<TokenId>& tokens) {
    while (!candidates_.empty()) {
      const auto [rank, index] = candidates_.top();
      candidates_.pop();
      if (symbols_[index].merge.rank == rank) MergeWithNext(index);  // Otherwise it is stale.
    }
    for (int i = 0; i < symbols_.size(); i = symbols_[i].next) tokens.push_back(symbols_[i].token);
    symbols_.clear();
  }

 private:
  struct Symbol {
    TokenId token;
    int previous;
    int next;
    Merge merge;  // With the next symbol.
  };
  using Candidate = std::pair<int32_t, int>;  // A rank, and the left symbol's index.

  void Propose(int index) {
    if (index < 0) return;
    Symbol& left = symbols_[index];
    left.merge = {};
    if (left.next == symbols_.size()) return;
    const auto found = bpe_.merges_.find({left.token, symbols_[left.next].token});
    if (found == bpe_.merges_.end()) return;
    left.merge = found->second;
    candidates_.emplace(left.merge.rank, index);
  }

  void MergeWithNext(int index) {
    Symbol& left = symbols_[index];
    Symbol& right = symbols_[left.next];
    left.token = left.merge.result;
    left.next = right.next;
    right.merge = {};
    if (left.next < symbols_.size()) symbols_[left.next].previous = index;
    Propose(left.previous);
    Propose(index);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

absl::StatusOr<Bpe> Bpe::Create(const TokenizerSpec& spec, const std::vector<bool>& special) {
  IdsBySpelling ids;
  ids.reserve(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (!spec.tokens[id].empty()) ids.emplace(spec.tokens[id], id);
  }
  Bpe bpe;
  RETURN_IF_ERROR(bpe.AddUnits(spec, ids));
  RETURN_IF_ERROR(spec.scores ? bpe.AddScoredMerges(spec, std::move(ids))
                              : bpe.AddListedMerges(spec, ids));
  absl::erase_if(bpe.merges_, [&](const auto& entry) { return special[entry.second.result]; });
  if (spec.ignore_merges) bpe.AddWholeWords(spec, special);
  return bpe;
}

absl::Status Bpe::AddUnits(const TokenizerSpec& spec, const IdsBySpelling& ids) {
  if (spec.alphabet == Alphabet::kCharacters) {
    for (const auto& [spelling, id] : ids) {
      const auto [code, size, whole] = FirstCharacter(spelling);
      if (whole && size == spelling.size()) characters_[code] = id;
    }
  }
  for (int byte = 0; byte < bytes_.size(); ++byte) {
    const auto found = ids.find(SpellByte(spec.alphabet, byte));
    bytes_[byte] = found != ids.end() ? found->second : kNone;
    const bool is_character = byte < 0x80 && characters_.contains(byte);
    if (bytes_[byte] == kNone && !is_character && !spec.drops_unknown_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the vocabulary has no token for byte ", byte));
    }
  }
  return absl::OkStatus();
}

absl::Status Bpe::AddListedMerges(const TokenizerSpec& spec, const IdsBySpelling& ids) {
  merges_.reserve(spec.merges.size());
  std::string joined;
  for (int32_t rank = 0; rank < spec.merges.size(); ++rank) {
    const auto [first, second] = spec.merges[rank];
    const auto left = ids.find(first);
    const auto right = ids.find(second);
    const auto result = ids.find(joined.assign(first).append(second));
    if (left == ids.end() || right == ids.end() || result == ids.end()) {
      return absl::InvalidArgumentError(absl::StrCat("the merge of ", Quoted(first), " and ",
                                                     Quoted(second), " is outside the vocabulary"));
    }
    merges_[{left->second, right->second}] = {rank, result->second};
  }
  return absl::OkStatus();
}

absl::Status Bpe::AddScoredMerges(const TokenizerSpec& spec, IdsBySpelling ids) {
  const std::vector<float>& scores = *spec.scores;
  if (scores.size() != spec.tokens.size() ||
      std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    return absl::InvalidArgumentError("the vocabulary needs a score for each token");
  }
  // Text that spells <0x0A> is not a new line.
  for (int byte = 0; byte < bytes_.size(); ++byte) ids.erase(SpellByte(spec.alphabet, byte));

  std::vector<float> ranking = scores;
  std::ranges::sort(ranking, std::greater());
  for (const auto& [spelling, id] : ids) {
    // Equal scores share a rank, which leaves the choice to their position.
    const auto rank = static_cast<int32_t>(
        std::ranges::lower_bound(ranking, scores[id], std::greater()) - ranking.begin());
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const auto left = ids.find(spelling.substr(0, cut));
      const auto right = left == ids.end() ? left : ids.find(spelling.substr(cut));
      if (right != ids.end()) merges_[{left->second, right->second}] = {rank, id};
    }
  }
  return absl::OkStatus();
}

void Bpe::AddWholeWords(const TokenizerSpec& spec, const std::vector<bool>& special) {
  whole_words_.reserve(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (special[id]) continue;
    const std::string_view spelling = spec.tokens[id];
    const bool spells_bytes = spec.alphabet == Alphabet::kBytes;
    whole_words_.emplace(spells_bytes ? BytesOf(spec.alphabet, spelling) : spelling, id);
  }
}

void Bpe::Spell(std::string_view text, Word& word) const {
  while (!text.empty()) {
    const Utf8Character character = FirstCharacter(text);
    if (const auto found = characters_.find(character.code); found != characters_.end()) {
      word.Append(found->second);
    } else {
      for (const uint8_t byte : text.substr(0, character.size)) word.Append(bytes_[byte]);
    }
    text.remove_prefix(character.size);
  }
}

void Bpe::Encode(std::span<const std::string_view> words, std::vector<TokenId>& tokens) const {
  Word word(*this);
  for (const std::string_view text : words) {
    const auto whole = whole_words_.find(absl::string_view(text.data(), text.size()));
    if (whole != whole_words_.end()) {
      tokens.push_back(whole->second);
    } else {
      Spell(text, word);
      word.Finish(tokens);
    }
  }
}

}  // namespace isofuse
