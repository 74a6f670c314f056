#include "engine/sampling/logits.h"

#include <algorithm>
#include <cmath>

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

bool LogitAdjuster::IsNeeded(const GenerateOptions& options) {
  return !options.logit_bias.empty() || options.repetition_penalty != 1 ||
         options.presence_penalty != 0 || options.frequency_penalty != 0;
}

LogitAdjuster::LogitAdjuster(const GenerateOptions& options, std::span<const TokenId> prompt)
    : bias_(options.logit_bias),
      repetition_(options.repetition_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty) {
  for (const TokenId token : prompt) times_generated_[token] = 0;
}

void LogitAdjuster::Apply(std::span<float> logits) const {
  for (const auto& [token, times] : times_generated_) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / repetition_ : logit * repetition_;
    if (times > 0) logit -= presence_ + frequency_ * static_cast<float>(times);
  }
  for (const auto& [token, bias] : bias_) logits[token] += bias;
}

}  // namespace isofuse
