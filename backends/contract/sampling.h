// The definition of sampling, which every back end follows.
//
// Tokens are ranked by logit, after any Adjustment, ties going to the lowest id. With m the largest
// logit, a token's weight is exp((logit - m) / temperature).
//   top_k keeps the first k.
//   top_p keeps the shortest prefix of those whose weight reaches top_p of theirs.
//   min_p keeps those of weight at least min_p.
// The choice is the kept token with the largest (logit - m) / temperature + Gumbel noise. That is
// an exact draw from the kept weights, and as a maximum it does not depend on any order.
#pragma once

#include <cstdint>

namespace isofuse {

// A bijection in which each input bit flips about half of the output bits.
constexpr uint32_t Scramble(uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

// Uniform in (0, 1); a token's Gumbel noise is -log(-log(this)). `position` is that of the row
// whose logits are sampled. Only 32-bit arithmetic is used, so that any shader can do the same.
constexpr float SamplingNoise(uint64_t seed, int32_t position, int32_t token) {
  const uint32_t first = Scramble(Scramble(static_cast<uint32_t>(seed) + 0x9e3779b9u) ^
                                  static_cast<uint32_t>(position));
  const uint32_t second = Scramble(first ^ static_cast<uint32_t>(seed >> 32)) + 0x9e3779b9u;
  const uint32_t bits = Scramble(Scramble(static_cast<uint32_t>(token) ^ first) + second);
  return (static_cast<float>(bits >> 9) + 0.5f) * 0x1p-23f;
}

}  // namespace isofuse
