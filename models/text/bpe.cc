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
  IdsBySpelling ids;
  ids.reserve(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (!spec.tokens[id].empty()) ids.emplace(spec.tokens[id], id);
  }
  Bpe bpe;
  RETURN_IF_ERROR(bpe.AddUnits(spec, ids));
  RETURN_IF_ERROR(spec.scores ? bpe.AddScoredMerges(spec, std::move(ids))
                              : bpe.AddListedMerges(spec, ids));
  std::erase_if(bpe.merges_, [&](const Merge& merge) { return special[merge.result]; });
  bpe.IndexMerges(spec);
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
    merges_.push_back({left->second, right->second, rank, result->second});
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
      if (right != ids.end()) merges_.push_back({left->second, right->second, rank, id});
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
  whole_words_.reserve(spec.tokens.size());
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (special[id]) continue;
    const std::string_view spelling = spec.tokens[id];
    const bool spells_bytes = spec.alphabet == Alphabet::kBytes;
    whole_words_.emplace(spells_bytes ? BytesOf(spec.alphabet, spelling) : spelling, id);
  }
}

const Bpe::Merge* Bpe::Find(TokenId left, TokenId right) const {
  const Merge* end = merges_.data() + first_merges_[left + 1];
  const Merge* found =
      std::ranges::lower_bound(merges_.data() + first_merges_[left], end, right, {}, &Merge::right);
  return found != end && found->right == right ? found : nullptr;
}

void Bpe::Encoder::Encode(std::string_view word, size_t limit) {
  if (!bpe_.whole_words_.empty() && word.size() <= kMaxTokenBytes) {
    const auto whole = bpe_.whole_words_.find(std::string(word));
    if (whole != bpe_.whole_words_.end() && !IsGuarded(whole->second)) {
      return tokens_.push_back(whole->second);
    }
  }
  while (!word.empty() && tokens_.size() <= limit) {
    const Utf8Character character = FirstCharacter(word);
    if (const auto found = bpe_.characters_.find(character.code); found != bpe_.characters_.end()) {
      Append(found->second);
    } else {
      for (const uint8_t byte : word.substr(0, character.size)) Append(bpe_.bytes_[byte]);
    }
    word.remove_prefix(character.size);
  }
  Flush();
}

bool Bpe::Encoder::IsGuarded(TokenId token) const {
  return std::ranges::find(guarded_, token) != guarded_.end();
}

void Bpe::Encoder::Append(TokenId token) {
  if (token == kNone) return;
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
