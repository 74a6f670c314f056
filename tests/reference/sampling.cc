#include "tests/reference/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/contract/sampling.h"

namespace isofuse::reference {

Logits::Logits(std::span<const float> logits, const Adjustment& adjustment)
    : logits_(logits.begin(), logits.end()), ranking_(logits.size()) {
  for (const LogitEdit& edit : adjustment.edits) {
    double& logit = logits_[edit.token];
    logit += edit.before;
    logit *= logit > 0 ? edit.positive_factor : edit.negative_factor;
    logit += edit.after;
  }
  for (TokenId token = 0; token < std::ssize(logits_); ++token) {
    if (!adjustment.Allows(token)) logits_[token] = -HUGE_VAL;
  }
  std::iota(ranking_.begin(), ranking_.end(), 0);
  std::ranges::stable_sort(ranking_, [&](TokenId a, TokenId b) { return logits_[a] > logits_[b]; });
}

double Logits::Exponent(TokenId token, double temperature) const {
  return (logits_[token] - logits_[ranking_.front()]) / temperature;
}

double Logits::WeightOf(std::span<const TokenId> tokens, double temperature) const {
  double total = 0;
  for (const TokenId token : tokens) total += std::exp(Exponent(token, temperature));
  return total;
}

double Logits::LogNormalizer() const {
  return logits_[ranking_.front()] + std::log(WeightOf(ranking_, 1));
}

std::span<const TokenId> Logits::Kept(const Sampling& sampling) const {
  std::span<const TokenId> kept = ranking_;
  const auto weight = [&](size_t rank) {
    return WeightOf(kept.subspan(rank, 1), sampling.temperature);
  };
  if (sampling.top_k > 0) kept = kept.first(std::min<size_t>(sampling.top_k, kept.size()));
  const double wanted = sampling.top_p * WeightOf(kept, sampling.temperature);
  size_t count = 1;
  for (double total = weight(0); count < kept.size() && total < wanted; ++count) {
    total += weight(count);
  }
  while (weight(count - 1) < sampling.min_p) --count;
  return kept.first(count);
}

TokenId Logits::Choose(const Sampling& sampling, int position) const {
  if (sampling.temperature == 0) return ranking_.front();
  std::pair<double, TokenId> best = {-HUGE_VAL, 0};
  for (const TokenId token : Kept(sampling)) {
    const double uniform = SamplingNoise(sampling.seed, position, token);
    const double score = Exponent(token, sampling.temperature) - std::log(-std::log(uniform));
    best = std::max(best, {score, -token});
  }
  return -best.second;
}

std::vector<double> Logits::Probabilities(const Sampling& sampling) const {
  const std::span<const TokenId> kept = Kept(sampling);
  const double total = WeightOf(kept, sampling.temperature);
  std::vector<double> probabilities(logits_.size());
  for (const TokenId token : kept) {
    probabilities[token] = std::exp(Exponent(token, sampling.temperature)) / total;
  }
  return probabilities;
}

}  // namespace isofuse::reference
