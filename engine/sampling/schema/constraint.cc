#include "engine/sampling/schema/constraint.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <utility>

namespace isofuse::schema {
namespace {

constexpr size_t kMaxMasks = 32;

}  // namespace

SortedVocabulary::SortedVocabulary(Tokenizer source, int size, std::vector<TokenId> ends)
    : tokenizer(std::move(source)), end_tokens(std::move(ends)) {
  std::erase_if(end_tokens, [&](TokenId token) { return token >= size; });
  std::vector<std::pair<std::string_view, TokenId>> sorted;
  for (TokenId token = 0; token < size; ++token) {
    const std::string_view bytes = tokenizer.Bytes(token);
    if (bytes.empty() || tokenizer.IsSpecial(token)) continue;
    if (std::ranges::count(end_tokens, token) == 0) sorted.emplace_back(bytes, token);
  }
  std::sort(sorted.begin(), sorted.end());
  std::string_view previous;
  for (const auto& [bytes, token] : sorted) {
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    entries.push_back({token, static_cast<uint32_t>(rests.size()), static_cast<uint16_t>(shared),
                       static_cast<uint16_t>(bytes.size())});
    rests += bytes.substr(shared);
    longest = std::max(longest, bytes.size());
    previous = bytes;
  }
}

Constraint::Constraint(Language language, const SortedVocabulary& vocabulary)
    : automaton_(std::move(language)), vocabulary_(&vocabulary) {}

Constraint::Mask Constraint::MakeMask(size_t tokens) {
  Mask mask(tokens);
  // The state after each byte of the last token, as far as `matched` of them kept it alive.
  std::vector<Automaton::State> states(vocabulary_->longest + 1, state_);
  size_t matched = 0;
  for (const auto& [token, rest, shared, length] : vocabulary_->entries) {
    if (shared > matched) continue;
    const char* byte = vocabulary_->rests.data() + rest;
    for (matched = shared; matched < length; ++matched) {
      states[matched + 1] = automaton_.Next(states[matched], *byte++);
      if (states[matched + 1] == Automaton::kDead) break;
    }
    mask[token] = matched == length;
  }
  for (const TokenId token : vocabulary_->end_tokens) mask[token] = automaton_.MayEnd(state_);
  return mask;
}

void Constraint::Apply(std::span<float> logits) {
  if (!masks_.contains(state_)) {
    if (masks_.size() == kMaxMasks) {
      masks_.clear();
      automaton_.Forget();
    }
    masks_.emplace(state_, MakeMask(logits.size()));
  }
  const Mask& mask = masks_.at(state_);
  for (size_t token = 0; token < logits.size(); ++token) {
    logits[token] = mask[token] ? logits[token] : -std::numeric_limits<float>::infinity();
  }
}

bool Constraint::Advance(TokenId token) {
  if (std::ranges::count(vocabulary_->end_tokens, token) > 0) return false;
  for (const char byte : vocabulary_->tokenizer.Bytes(token)) {
    state_ = automaton_.Next(state_, byte);
  }
  return automaton_.MustEnd(state_);
}

}  // namespace isofuse::schema
