// backends/contract/sampling.h to the letter, in float64.
#pragma once

#include <span>
#include <vector>

#include "backends/contract/adjustment.h"
#include "backends/contract/step.h"

namespace isofuse::reference {

class Logits {
 public:
  explicit Logits(std::span<const float> logits, const Adjustment& adjustment = {});

  std::span<const TokenId> ranking() const { return ranking_; }
  double LogNormalizer() const;
  TokenId Choose(const Sampling& sampling, int position) const;

  // The chance of each token.
  std::vector<double> Probabilities(const Sampling& sampling) const;

 private:
  double Exponent(TokenId token, double temperature) const;
  double WeightOf(std::span<const TokenId> tokens, double temperature) const;
  std::span<const TokenId> Kept(const Sampling& sampling) const;

  std::vector<double> logits_;
  std::vector<TokenId> ranking_;
};

}  // namespace isofuse::reference
