#include "engine/sampling/logits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace isofuse {

std::vector<Alternative> TopAlternatives(std::span<const float> logits, int count,
                                         float log_normalizer) {
  if (count == 0) return {};
  const auto likelier = [&](const Alternative& a, const Alternative& b) {
    return logits[a.id] != logits[b.id] ? logits[a.id] > logits[b.id] : a.id < b.id;
  };
  std::vector<Alternative> top;  // A heap with the least likely in front.
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    if (std::isnan(logits[id])) continue;
    if (std::ssize(top) == count) {
      if (logits[id] <= logits[top.front().id]) continue;
      std::ranges::pop_heap(top, likelier);
      top.pop_back();
    }
    top.push_back({id, logits[id] - log_normalizer});
    std::ranges::push_heap(top, likelier);
  }
  std::ranges::sort_heap(top, likelier);
  return top;
}

bool LogitAdjuster::IsNeeded(const GenerateOptions& options, const LogitRules& rules) {
  return !options.logit_bias.empty() || *options.repetition_penalty != 1 ||
         options.presence_penalty != 0 || options.frequency_penalty != 0 || !rules.biases.empty() ||
         !rules.banned_first.empty() || rules.no_repeat_ngram_size > 0 || rules.min_length > 0 ||
         rules.min_new_tokens > 0;
}

LogitAdjuster::LogitAdjuster(const GenerateOptions& options, const LogitRules& rules,
                             std::vector<TokenId> prompt, std::vector<TokenId> end_tokens)
    : rules_(&rules),
      bias_(options.logit_bias),
      repetition_(*options.repetition_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty),
      end_tokens_(std::move(end_tokens)),
      tokens_(std::move(prompt)) {}

void LogitAdjuster::CountGenerated(TokenId token) {
  tokens_.push_back(token);
  ++generated_;
  ++times_generated_[token];
}

bool LogitAdjuster::EndsWith(std::span<const TokenId> tokens) const {
  return tokens.size() <= tokens_.size() &&
         std::ranges::equal(tokens, std::span(tokens_).last(tokens.size()));
}

void LogitAdjuster::Apply(std::span<float> logits) const {
  for (const auto& [tokens, bias] : rules_->biases) {
    const size_t last = tokens.back();
    if (last < logits.size() && EndsWith(std::span(tokens).first(tokens.size() - 1))) {
      logits[last] += bias;
    }
  }
  Penalise(logits);
  for (const auto& [token, bias] : bias_) logits[token] += bias;
  Ban(logits);
}

void LogitAdjuster::Penalise(std::span<float> logits) const {
  if (repetition_ != 1) {
    const size_t window =
        std::min<size_t>(tokens_.size(), rules_->penalty_window.value_or(tokens_.size()));
    std::vector<bool> done(logits.size());
    for (const TokenId token : std::span(tokens_).last(window)) {
      float& logit = logits[token];
      if (!done[token]) logit = logit > 0 ? logit / repetition_ : logit * repetition_;
      done[token] = true;
    }
  }
  for (const auto& [token, times] : times_generated_) {
    logits[token] -= presence_ + frequency_ * static_cast<float>(times);
  }
}

void LogitAdjuster::Ban(std::span<float> logits) const {
  const auto ban = [&](size_t token) {
    if (token < logits.size()) logits[token] = -std::numeric_limits<float>::infinity();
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
