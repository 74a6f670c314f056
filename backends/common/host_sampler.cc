// Two vector passes find the largest logit and the normaliser. Nothing is sorted: tokens that can
// neither be kept nor win are dropped by a threshold, and the filters select among the rest.
#include "backends/common/host_sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "backends/contract/sampling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/common/host_sampler.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

float LargestLogit(std::span<const float> logits) { return Largest(logits); }

// The sum of portable::Weight. Lanes hold its upper and lower halves, for as long as they have
// room.
uint64_t TotalWeight(std::span<const float> logits, float peak, float coldness) {
  constexpr int kHalfBits = portable::kWeightBits / 2;
  constexpr size_t kStretch = size_t{1} << (30 - kHalfBits);
  const Vec half = Splat(1 << kHalfBits);
  uint64_t total = 0;
  for (size_t first = 0; first < logits.size(); first += kStretch) {
    Ints uppers = hn::Zero(kInts);
    Ints lowers = hn::Zero(kInts);
    const auto some = logits.subspan(first, std::min(kStretch, logits.size() - first));
    ForEachVector(some, -kInfinity, [&](int /*part*/, Vec x) HWY_ATTR {
      const Vec below_peak = hn::IfThenZeroElse(x > Splat(peak), x - Splat(peak));
      const Vec weight = ExpBelowOne(below_peak * Splat(coldness)) * half;
      const Ints upper = hn::ConvertTo(kInts, weight);
      uppers = uppers + upper;
      lowers = lowers + hn::ConvertTo(kInts, (weight - hn::ConvertTo(kFloats, upper)) * half);
    });
    const auto sum = [](Ints lanes) HWY_ATTR -> uint64_t {
      return hn::GetLane(hn::SumOfLanes(kWords, hn::BitCast(kWords, lanes)));
    };
    total += (sum(uppers) << kHalfBits) + sum(lowers);
  }
  return total;
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse {
namespace cpu {
namespace {

HWY_EXPORT(LargestLogit);
HWY_EXPORT(TotalWeight);

constexpr float kNever = -std::numeric_limits<float>::infinity();

// Gumbel noise lies between -2.9 and 16.7, so a token further below the peak than this cannot win.
constexpr float kNoiseRange = 20;

float Sanitized(float logit) {
  return std::isnan(logit) ? kNever : std::min(logit, std::numeric_limits<float>::max());
}

struct Candidate {
  // Whether this ranks before `other`.
  bool operator<(const Candidate& other) const {
    return logit != other.logit ? logit > other.logit : token < other.token;
  }

  float logit;
  TokenId token;
};

// The first k by rank, in no order.
std::vector<Candidate> TopK(std::span<const float> logits, int k) {
  std::vector<Candidate> top;
  float bar = kNever;
  const auto trim = [&] {
    std::nth_element(top.begin(), top.begin() + k - 1, top.end());
    top.resize(k);
    bar = top.back().logit;
  };
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (!(logits[token] > bar)) continue;
    top.push_back({Sanitized(logits[token]), token});
    if (std::ssize(top) == 2 * int64_t{k}) trim();
  }
  if (std::ssize(top) > k) trim();
  return top;
}

class Distribution {
 public:
  Distribution(std::span<const float> logits, float peak, const Sampling& sampling)
      : logits_(logits), peak_(peak), sampling_(sampling) {}

  TokenId Draw(int32_t position) const {
    TokenId chosen = 0;
    float best = kNever;
    for (const Candidate& candidate : Kept()) {
      const float exponent = Exponent(candidate);
      const float uniform = SamplingNoise(sampling_.seed, position, candidate.token);
      // The noise is below -log(1 - uniform), and that rules most tokens out without a logarithm.
      if (exponent - static_cast<float>(std::ilogb(1 - uniform)) * 0.7f < best) continue;
      const float score = exponent - portable::Log(-portable::Log(uniform));
      if (score > best || (score == best && candidate.token < chosen)) {
        best = score;
        chosen = candidate.token;
      }
    }
    return chosen;
  }

 private:
  // The logarithm of its weight.
  float Exponent(Candidate candidate) const {
    return (candidate.logit - peak_) * portable::Coldness(sampling_.temperature);
  }

  uint64_t WeightOf(std::span<const Candidate> candidates) const {
    uint64_t total = 0;
    for (const Candidate& candidate : candidates) total += portable::Weight(Exponent(candidate));
    return total;
  }

  // At least the tokens whose exponent reaches `least`.
  std::vector<Candidate> Above(float least) const {
    const float bar = std::nextafter(peak_ + (least - 1) * sampling_.temperature, kNever);
    std::vector<Candidate> above;
    for (TokenId token = 0; token < std::ssize(logits_); ++token) {
      if (logits_[token] > bar) above.push_back({Sanitized(logits_[token]), token});
    }
    return above;
  }

  // Keeps the shortest prefix by rank whose weight reaches `wanted`, by halving.
  void KeepPrefix(uint64_t wanted, std::vector<Candidate>& candidates) const {
    auto first = candidates.begin();
    auto last = candidates.end();
    while (last - first > 1) {
      const auto middle = first + (last - first) / 2;
      std::nth_element(first, middle, last);
      const uint64_t weight = WeightOf({first, middle});
      if (weight >= wanted) {
        last = middle;
      } else {
        wanted -= weight;
        first = middle;
      }
    }
    candidates.erase(last, candidates.end());
  }

  std::vector<Candidate> Kept() const {
    const float top_p = sampling_.top_p;
    const float least =
        std::max(-kNoiseRange, portable::Log(std::clamp(sampling_.min_p, portable::kTiny, 1.0f)));
    std::vector<Candidate> kept;
    if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(logits_)) {
      kept = TopK(logits_, sampling_.top_k);
      if (top_p < 1) KeepPrefix(portable::Share(WeightOf(kept), top_p), kept);
    } else if (top_p < 1) {
      const uint64_t total = HWY_DYNAMIC_DISPATCH(TotalWeight)(
          logits_, peak_, portable::Coldness(sampling_.temperature));
      // Tokens lighter than this weigh less together than what top_p leaves out.
      const float light =
          (1 - top_p) * portable::Unscaled(total) / static_cast<float>(logits_.size());
      kept = Above(std::clamp(portable::Log(light), least, 0.0f));
      KeepPrefix(portable::Share(total, top_p), kept);
    } else {
      kept = Above(least);
    }
    std::erase_if(kept, [&](Candidate candidate) { return Exponent(candidate) < least; });
    return kept;
  }

  std::span<const float> logits_;
  float peak_;
  Sampling sampling_;
};

float PeakOf(std::span<const float> logits) {
  return Sanitized(HWY_DYNAMIC_DISPATCH(LargestLogit)(logits));
}

std::vector<float> Adjusted(std::span<const float> logits, const Adjustment& adjustment) {
  const auto& [allowed, edits] = adjustment;
  std::vector<float> adjusted(logits.begin(), logits.end());
  for (const LogitEdit& edit : edits) adjusted[edit.token] = edit(adjusted[edit.token]);
  for (size_t first = 0; first < adjusted.size() && !allowed.empty(); first += 64) {
    const auto some =
        std::span(adjusted).subspan(first, std::min<size_t>(64, logits.size() - first));
    const uint64_t bits = first / 64 < allowed.size() ? allowed[first / 64] : 0;
    if (bits == 0) {
      std::ranges::fill(some, kNever);
      continue;
    }
    for (uint64_t banned = ~bits; banned != 0; banned &= banned - 1) {
      if (const size_t i = std::countr_zero(banned); i < some.size()) some[i] = kNever;
    }
  }
  return adjusted;
}

TokenId Choose(std::span<const float> logits, float peak, const Sampling& sampling,
               int32_t position) {
  if (sampling.temperature > 0) return Distribution(logits, peak, sampling).Draw(position);
  TokenId token = 0;
  while (!(logits[token] >= peak)) ++token;
  return token;
}

Choice Sample(std::span<const float> logits, const Output& output, int32_t position,
              const Adjustment& adjustment) {
  const float peak = PeakOf(logits);
  if (peak == kNever) return {output.forced.value_or(0), kNever, kNever};
  const float log_normalizer =
      peak + portable::Log(portable::Unscaled(HWY_DYNAMIC_DISPATCH(TotalWeight)(logits, peak, 1)));

  TokenId token = 0;
  if (output.forced) {
    token = *output.forced;
  } else if (adjustment.empty()) {
    token = Choose(logits, peak, output.sampling, position);
  } else {
    const std::vector<float> adjusted = Adjusted(logits, adjustment);
    const float adjusted_peak = PeakOf(adjusted);
    if (adjusted_peak == kNever) return {0, kNever, log_normalizer};
    token = Choose(adjusted, adjusted_peak, output.sampling, position);
  }
  return {token, Sanitized(logits[token]) - log_normalizer, log_normalizer};
}

}  // namespace
}  // namespace cpu

Choice SampleOnHost(std::span<const float> logits, const Output& output, int32_t position,
                    const Adjustment& adjustment) {
  return cpu::Sample(logits, output, position, adjustment);
}

std::vector<RankedToken> RankOnHost(std::span<const float> logits, int count,
                                    float log_normalizer) {
  if (count == 0) return {};
  std::vector<cpu::Candidate> top = cpu::TopK(logits, count);
  std::sort(top.begin(), top.end());
  std::vector<RankedToken> ranked;
  ranked.reserve(top.size());
  for (const auto& [logit, token] : top) ranked.push_back({token, logit - log_normalizer});
  return ranked;
}

}  // namespace isofuse
#endif
