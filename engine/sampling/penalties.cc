#include "engine/sampling/penalties.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

namespace isofuse {
namespace {

// Adds the token's entry if the sorted `entries` lack it.
template <typename Entry>
Entry& EntryOf(TokenId token, std::vector<Entry>& entries) {
  const auto place = std::ranges::lower_bound(entries, token, {}, &Entry::token);
  return place != entries.end() && place->token == token ? *place : *entries.insert(place, {token});
}

}  // namespace

bool Penalties::AreNeeded(const GenerateOptions& options, const LogitRules& rules) {
  return !options.logit_bias.empty() || *options.repetition_penalty != 1 ||
         options.presence_penalty != 0 || options.frequency_penalty != 0 || !rules.biases.empty() ||
         !rules.banned_first.empty() || rules.no_repeat_ngram_size > 0 || rules.min_length > 0 ||
         rules.min_new_tokens > 0;
}

Penalties::Penalties(const GenerateOptions& options, const LogitRules& rules,
                     std::vector<TokenId> prompt, std::vector<TokenId> end_tokens, int vocabulary)
    : rules_(&rules),
      repetition_(*options.repetition_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty),
      vocabulary_(vocabulary),
      end_tokens_(std::move(end_tokens)),
      tokens_(std::move(prompt)) {
  std::map<TokenId, Known> known;
  const auto of = [&](TokenId token) -> Known& {
    return known.try_emplace(token, Known{token}).first->second;
  };
  for (const auto& [token, bias] : options.logit_bias) of(token).bias = bias;
  for (const TokenId token : std::span(tokens_).last(std::min(tokens_.size(), Window()))) {
    ++of(token).in_window;
  }
  for (const auto& [token, entry] : known) known_.push_back(entry);
}

size_t Penalties::Window() const {
  return repetition_ == 1 ? 0 : rules_->penalty_window.value_or(std::numeric_limits<int>::max());
}

void Penalties::Push(TokenId token) {
  tokens_.push_back(token);
  CountLast(1);
}

void Penalties::Pop() {
  CountLast(-1);
  tokens_.pop_back();
}

// The last token enters the window and another may leave it, or the reverse.
void Penalties::CountLast(int change) {
  Known& last = EntryOf(tokens_.back(), known_);
  last.in_window += change;
  last.generated += change;
  generated_ += change;
  if (tokens_.size() > Window())
    EntryOf(tokens_[tokens_.size() - 1 - Window()], known_).in_window -= change;
}

bool Penalties::EndsWith(std::span<const TokenId> tokens) const {
  return tokens.size() <= tokens_.size() &&
         std::ranges::equal(tokens, std::span(tokens_).last(tokens.size()));
}

void Penalties::Edit(std::vector<LogitEdit>& edits) const {
  const float inverse = 1 / repetition_;
  for (const auto& [token, in_window, generated, bias] : known_) {
    const float penalty =
        generated > 0 ? presence_ + frequency_ * static_cast<float>(generated) : 0;
    if (in_window == 0 && bias == penalty) continue;
    edits.push_back({.token = token,
                     .positive_factor = in_window > 0 ? inverse : 1,
                     .negative_factor = in_window > 0 ? repetition_ : 1,
                     .after = bias - penalty});
  }
  for (const auto& [tokens, bias] : rules_->biases) {
    const TokenId last = tokens.back();
    if (last >= 0 && last < vocabulary_ && EndsWith(std::span(tokens).first(tokens.size() - 1))) {
      EntryOf(last, edits).before += bias;
    }
  }
  Ban(edits);
}

void Penalties::Ban(std::vector<LogitEdit>& edits) const {
  const auto ban = [&](TokenId token) {
    if (token < 0 || token >= vocabulary_) return;
    EntryOf(token, edits).after = -std::numeric_limits<float>::infinity();
  };
  if (generated_ == 0) std::ranges::for_each(rules_->banned_first, ban);
  if (generated_ < rules_->min_new_tokens || std::ssize(tokens_) < rules_->min_length) {
    std::ranges::for_each(end_tokens_, ban);
  }
  if (rules_->no_repeat_ngram_size <= 0) return;
  const size_t lead = rules_->no_repeat_ngram_size - 1;
  for (size_t next = lead; next < tokens_.size(); ++next) {
    if (EndsWith(std::span(tokens_).subspan(next - lead, lead))) ban(tokens_[next]);
  }
}

}  // namespace isofuse
