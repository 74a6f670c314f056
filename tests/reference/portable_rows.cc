#include "tests/reference/portable_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backends/common/portable.h"
#include "backends/contract/sampling.h"
#include "graph/plan/reductions.h"

namespace isofuse::reference::exact {

using portable::Exp;
using portable::Gated;
using portable::Log;
using portable::Reciprocal;

float RowSum(View terms) {
  std::array<float, 16> lanes = {};
  for (size_t i = 0; i < terms.size(); ++i) lanes[i % 16] += terms[i];
  for (int half = 8; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

float SumOfSquares(View x) {
  Floats terms;
  for (const float number : x) terms.push_back(number * number);
  return RowSum(terms);
}

Floats Squares(View x) {
  Floats pieces;
  for (size_t i = 0; i < x.size(); i += kSquaresPiece)
    pieces.push_back(SumOfSquares(x.subspan(i, std::min<size_t>(kSquaresPiece, x.size() - i))));
  return pieces;
}

Floats Normalised(View x, View squares, View gain, float epsilon) {
  Floats out;
  for (size_t first = 0; first < x.size(); first += gain.size()) {
    const View group = x.subspan(first, gain.size());
    const float total = squares.empty() ? SumOfSquares(group) : RowSum(squares);
    const float factor =
        portable::InverseRoot(total * (1 / static_cast<float>(gain.size())) + epsilon);
    for (size_t i = 0; i < gain.size(); ++i) out.push_back(group[i] * factor * gain[i]);
  }
  return out;
}

Floats Centred(View x) {
  Floats out(x.begin(), x.end());
  for (int pass = 0; pass < 2; ++pass) {
    const float mean = RowSum(out) * (1 / static_cast<float>(x.size()));
    for (float& number : out) number -= mean;
  }
  return out;
}

Floats Softmax(View x) {
  const float peak = std::ranges::max(x);
  Floats out;
  for (const float number : x) out.push_back(Exp(number - peak));
  const float total = RowSum(out);
  for (float& weight : out) weight *= total == 0 ? 0 : Reciprocal(total);
  return out;
}

float Activated(ops::Activation activation, float x) {
  const float clamped = std::min(x, ops::kClamp);
  switch (activation) {
    case ops::Activation::kSilu:
      return Gated(x, x);
    case ops::Activation::kGelu:
      return Gated(x, x * (x * x * (1.5957691216f * 0.044715f) + 1.5957691216f));
    case ops::Activation::kRelu:
      return x < 0 ? 0 : x;
    case ops::Activation::kSigmoid:
      return Gated(1, x);
    case ops::Activation::kClampedSilu:
      return Gated(clamped, clamped * 1.702f);
    case ops::Activation::kClampedPlusOne:
      return std::max(clamped, -ops::kClamp) + 1;
    case ops::Activation::kExactGelu:
      break;
  }
  const float t = Reciprocal(std::abs(x) * 0.2316419f + 1);
  float series = 0;
  for (const float term : {1.330274429f, -1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f})
    series = (series + term * 0.3989422804f) * t;
  const float tail = series * Exp(x * x * -0.5f);
  return x * (x < 0 ? tail : 1 - tail);
}

float Capped(float x, float cap) {
  if (!std::isfinite(x)) return x;
  const auto [power, excess] =
      portable::SplitExp(std::max(std::abs(x) * (-2 / cap), -portable::kExpLimit));
  const float less_one = power * excess + (power - 1);
  return std::copysign(less_one * Reciprocal(2 + less_one) * cap, x);
}

Choice Sample(View logits, const Sampling& sampling, int position) {
  std::vector<TokenId> kept(logits.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](TokenId token) { return logits[token]; });
  const float peak = logits[kept[0]];
  uint64_t total = 0;
  for (const float logit : logits) total += portable::Weight(logit - peak);
  const float normalizer = peak + Log(portable::Unscaled(total));
  if (sampling.temperature == 0) return {kept[0], peak - normalizer, normalizer};

  const auto exponent = [&](TokenId token) {
    return (logits[token] - peak) * portable::Coldness(sampling.temperature);
  };
  if (sampling.top_k > 0) kept.resize(std::min<size_t>(kept.size(), sampling.top_k));
  if (sampling.top_p < 1) {
    std::vector<uint64_t> reached(kept.size());
    std::transform_inclusive_scan(kept.begin(), kept.end(), reached.begin(), std::plus(),
                                  [&](TokenId token) { return portable::Weight(exponent(token)); });
    const uint64_t wanted = portable::Share(reached.back(), sampling.top_p);
    kept.resize(std::ranges::lower_bound(reached, wanted) - reached.begin() + 1);
  }
  std::pair<float, TokenId> best = {-HUGE_VALF, 0};
  for (const TokenId token : kept) {
    if (sampling.min_p > 0 && exponent(token) < Log(std::min(sampling.min_p, 1.0f))) break;
    const float noise = -Log(-Log(SamplingNoise(sampling.seed, position, token)));
    best = std::max(best, {exponent(token) + noise, -token});
  }
  return {-best.second, logits[-best.second] - normalizer, normalizer};
}

}  // namespace isofuse::reference::exact
