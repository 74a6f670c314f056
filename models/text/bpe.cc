#include "models/text/bpe.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "models/files/errors.h"
#include "models/text/alphabet.h"
#include "models/text/utf8.h"

namespace isofuse {

absl::StatusOr<Bpe> Bpe::Create(const TokenizerSpec& spec, const std::vector<bool>& special) {
  TokenIndex ids(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) ids.Add(spec.tokens[id], id);
  Bpe bpe;
  RETURN_IF_ERROR(bpe.AddUnits(spec, ids));
  RETURN_IF_ERROR(spec.scores ? bpe.AddScoredMerges(spec, ids) : bpe.AddListedMerges(spec, ids));
  std::erase_if(bpe.merges_, [&](const Merge& merge) { return special[merge.result]; });
  bpe.IndexMerges(spec);
  if (spec.ignore_merges) bpe.AddWholeWords(spec, special);
  return bpe;
}

absl::Status Bpe::AddUnits(const TokenizerSpec& spec, const TokenIndex& ids) {
  if (spec.alphabet == Alphabet::kCharacters) {
    for (TokenId id = 0; id < spec.tokens.size(); ++id) {
      if (spec.tokens[id].empty()) continue;
      const auto [code, size, whole] = FirstCharacter(spec.tokens[id]);
      if (whole && size == spec.tokens[id].size()) characters_.emplace(code, id);
    }
  }
  for (int byte = 0; byte < bytes_.size(); ++byte) {
    bytes_[byte] = ids.Find(SpellByte(spec.alphabet, byte));
    const bool is_character = byte < 0x80 && characters_.contains(byte);
    if (bytes_[byte] == kNoToken && !is_character && !spec.drops_unknown_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the vocabulary has no token for byte ", byte));
    }
  }
  return absl::OkStatus();
}

absl::Status Bpe::AddListedMerges(const TokenizerSpec& spec, const TokenIndex& ids) {
  merges_.reserve(spec.merges.size());
  std::string joined;
  for (int32_t rank = 0; rank < spec.merges.size(); ++rank) {
    const auto [first, second] = spec.merges[rank];
    const Merge merge = {ids.Find(first), ids.Find(second), rank,
                         ids.Find(joined.assign(first).append(second))};
    if (merge.left == kNoToken || merge.right == kNoToken || merge.result == kNoToken) {
      return absl::InvalidArgumentError(absl::StrCat("the merge of ", Quoted(first), " and ",
                                                     Quoted(second), " is outside the vocabulary"));
    }
    merges_.push_back(merge);
  }
  return absl::OkStatus();
}

absl::Status Bpe::AddScoredMerges(const TokenizerSpec& spec, const TokenIndex& ids) {
  const std::vector<float>& scores = *spec.scores;
  if (scores.size() != spec.tokens.size() ||
      std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    return absl::InvalidArgumentError("the vocabulary needs a score for each token");
  }
  // Text that spells <0x0A> is not a new line.
  std::vector<bool> is_byte(spec.tokens.size());
  for (const TokenId token : bytes_) {
    if (token != kNoToken) is_byte[token] = true;
  }
  const auto is_text = [&](TokenId token) { return token != kNoToken && !is_byte[token]; };

  std::vector<float> ranking = scores;
  std::ranges::sort(ranking, std::greater());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    const std::string_view spelling = spec.tokens[id];
    if (is_byte[id] || ids.Find(spelling) != id) continue;
    // Equal scores share a rank, which leaves the choice to their position.
    const auto rank = static_cast<int32_t>(
        std::ranges::lower_bound(ranking, scores[id], std::greater()) - ranking.begin());
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const TokenId left = ids.Find(spelling.substr(0, cut));
      const TokenId right = is_text(left) ? ids.Find(spelling.substr(cut)) : kNoToken;
      if (is_text(right)) merges_.push_back({left, right, rank, id});
    }
  }
  return absl::OkStatus();
}

void Bpe::IndexMerges(const TokenizerSpec& spec) {
  // Of a pair that is listed twice, the later counts.
  std::ranges::sort(merges_, {}, [](const Merge& merge) {
    return std::tuple(merge.left, merge.right, -merge.rank);
  });
  ends_.resize(spec.tokens.size());
  for (size_t id = 0; id < spec.tokens.size(); ++id) {
    for (std::string_view rest = spec.tokens[id]; !rest.empty();) {
      const Utf8Character character = FirstCharacter(rest);
      ends_[id].last = static_cast<uint8_t>(character.code);
      if (rest.size() == spec.tokens[id].size()) ends_[id].first = ends_[id].last;
      rest.remove_prefix(character.size);
    }
  }
  first_merges_.resize(spec.tokens.size() + 1);
  for (const Merge& merge : merges_) {
    ++first_merges_[merge.left + 1];
    seams_.set(Seam(merge.left, merge.right));
  }
  std::partial_sum(first_merges_.begin(), first_merges_.end(), first_merges_.begin());
}

void Bpe::AddWholeWords(const TokenizerSpec& spec, const std::vector<bool>& special) {
  whole_words_ = TokenIndex(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (special[id]) continue;
    const std::string_view spelling = spec.tokens[id];
    const bool spells_bytes = spec.alphabet == Alphabet::kBytes;
    whole_words_.Add(spells_bytes ? BytesOf(spec.alphabet, spelling) : spelling, id);
  }
}

const Bpe::Merge* Bpe::Find(TokenId left, TokenId right) const {
  const Merge* end = merges_.data() + first_merges_[left + 1];
  const Merge* found =
      std::ranges::lower_bound(merges_.data() + first_merges_[left], end, right, {}, &Merge::right);
  return found != end && found->right == right ? found : nullptr;
}

void Bpe::Encoder::Encode(std::string_view word, size_t limit) {
  const TokenId whole = bpe_.whole_words_.empty() ? kNoToken : bpe_.whole_words_.Find(word);
  if (whole != kNoToken && !IsGuarded(whole)) return tokens_.push_back(whole);
  if (bpe_.characters_.empty()) {
    for (size_t i = 0; i < word.size() && tokens_.size() <= limit; ++i) {
      if (const TokenId token = bpe_.bytes_[static_cast<uint8_t>(word[i])]; token != kNoToken)
        Append(token);
    }
  } else {
    AppendCharacters(word, limit);
  }
  Flush();
}

void Bpe::Encoder::AppendCharacters(std::string_view word, size_t limit) {
  while (!word.empty() && tokens_.size() <= limit) {
    const Utf8Character character = FirstCharacter(word);
    if (const auto found = bpe_.characters_.find(character.code); found != bpe_.characters_.end()) {
      Append(found->second);
    } else {
      for (const uint8_t byte : word.substr(0, character.size)) Append(bpe_.bytes_[byte]);
    }
    word.remove_prefix(character.size);
  }
}

bool Bpe::Encoder::IsGuarded(TokenId token) const {
  return std::ranges::find(guarded_, token) != guarded_.end();
}

void Bpe::Encoder::Append(TokenId token) {
  // SentencePiece's word is the whole text, but most of its spaces are seams that nothing closes.
  if (!symbols_.empty() && !bpe_.seams_[bpe_.Seam(symbols_.back().token, token)]) Flush();
  const int index = static_cast<int>(symbols_.size());
  symbols_.push_back({.token = token, .previous = index - 1, .next = index + 1});
  Propose(index - 1);
}

void Bpe::Encoder::Propose(int index) {
  if (index < 0) return;
  Symbol& left = symbols_[index];
  left.merge =
      left.next < symbols_.size() ? bpe_.Find(left.token, symbols_[left.next].token) : nullptr;
  if (left.merge != nullptr && !IsGuarded(left.merge->result)) {
    candidates_.emplace(left.merge->rank, index);
  } else {
    left.merge = nullptr;
  }
}

void Bpe::Encoder::MergeWithNext(int index) {
  Symbol& left = symbols_[index];
  Symbol& right = symbols_[left.next];
  left.token = left.merge->result;
  left.next = right.next;
  right.merge = nullptr;
  if (left.next < symbols_.size()) symbols_[left.next].previous = index;
  Propose(left.previous);
  Propose(index);
}

void Bpe::Encoder::Flush() {
  while (!candidates_.empty()) {
    const auto [rank, index] = candidates_.top();
    candidates_.pop();
    const Merge* merge = symbols_[index].merge;
    if (merge != nullptr && merge->rank == rank) MergeWithNext(index);  // Otherwise it is stale.
  }
  for (int i = 0; i < symbols_.size(); i = symbols_[i].next) tokens_.push_back(symbols_[i].token);
  symbols_.clear();
}

}  // namespace isofuse
