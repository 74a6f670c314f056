// The constants and the scalar functions of the portable arithmetic (docs/arithmetic.md). They use
// only additions, multiplications and integers, which every device rounds alike.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace isofuse::portable {

// A product sums so many columns from zero, and then adds those units left to right.
inline constexpr int kIntegerUnit = 256;
inline constexpr int kDenseUnit = 64;

// Adding this leaves the nearest integer, ties to even, in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23f;

// Smaller operands count as zero, which keeps their products clear of the subnormals.
inline constexpr float kTiny = 0x1p-60f;
inline constexpr float kSplitter = 0x1p11f + 1;

// x to 13 significant bits. Its product with an f16 or a bf16 is exact, so a fused multiply-add
// gives what the two steps give.
constexpr float Short(float x) {
  const float spread = x * kSplitter;
  return x > -kTiny && x < kTiny ? 0 : spread - (spread - x);
}

inline constexpr uint32_t kNarrowedBits = 0x1fff;

// A weight to 11 significant bits, which is all that an f16 has. Ties go away from zero, and what
// is not finite becomes NaN.
constexpr float Narrow(float x) {
  const uint32_t bits = (std::bit_cast<uint32_t>(x) + kNarrowedBits / 2 + 1) & ~kNarrowedBits;
  return std::bit_cast<float>(bits) + 0 * x;
}

inline constexpr uint32_t kReciprocalGuess = 0x7ef311c7;
inline constexpr int kNewtonSteps = 3;

// For x from 2^-125 to 2^125.
constexpr float Reciprocal(float x) {
  auto y = std::bit_cast<float>(kReciprocalGuess - std::bit_cast<uint32_t>(x));
  for (int step = 0; step < kNewtonSteps; ++step) y = y + y * (1 - x * y);
  return y;
}

constexpr float InverseRoot(float x) {
  auto y = std::bit_cast<float>(0x5f375a86 - (std::bit_cast<uint32_t>(x) >> 1));
  for (int step = 0; step < kNewtonSteps; ++step) y = y + y * (0.5f - 0.5f * x * y * y);
  return y;
}

inline constexpr float kExpLimit = 60;
inline constexpr float kLog2E = 1.44269504f;
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;
inline constexpr std::array kExpSeries = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2};

// exp(x) = power * (1 + excess)
struct Exponential {
  float power;
  float excess;
};

// For x within kExpLimit of 0.
constexpr Exponential SplitExp(float x) {
  const float shifted = x * kLog2E + kRounder;
  const float n = shifted - kRounder;
  const float rest = x - n * kLn2High - n * kLn2Low;
  float series = kExpSeries[0];
  for (size_t i = 1; i < kExpSeries.size(); ++i) series = series * rest + kExpSeries[i];
  return {std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23),
          rest + rest * rest * series};
}

// 0 below -kExpLimit and for NaN. It stops growing at kExpLimit.
constexpr float Exp(float x) {
  if (!(x >= -kExpLimit)) return 0;
  const auto [power, excess] = SplitExp(std::min(x, kExpLimit));
  return power * (1 + excess);
}

// log(1 + x), for x from -1/2 to 1.
constexpr float LogOfOnePlus(float x) {
  const float ratio = x * Reciprocal(2 + x);
  float series = 0;
  for (const float term : {2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f}) {
    series = series * (ratio * ratio) + term;
  }
  return ratio * series;
}

// For positive, normal x.
constexpr float Log(float x) {
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t exponent = (bits - 0x3f400000) >> 23;  // Leaves a fraction from 3/4 to 3/2.
  const auto n = static_cast<float>(exponent);
  return LogOfOnePlus(std::bit_cast<float>(bits - (exponent << 23)) - 1) + n * kLn2Low +
         n * kLn2High;
}

// x * sigmoid(gate)
constexpr float Gated(float x, float gate) {
  const float decay = Exp(gate < 0 ? gate : -gate);
  return (gate < 0 ? x * decay : x) * Reciprocal(1 + decay);
}

constexpr float Softplus(float x) { return std::max(x, 0.0f) + LogOfOnePlus(Exp(x < 0 ? x : -x)); }

// Sampling adds its weights as integers, so in any order.
inline constexpr int kWeightBits = 40;
inline constexpr auto kWholeWeight = static_cast<float>(uint64_t{1} << kWeightBits);

constexpr float Coldness(float temperature) { return 1 / std::max(temperature, 0x1p-126f); }
constexpr uint64_t Weight(float exponent) {
  return static_cast<uint64_t>(Exp(exponent) * kWholeWeight);
}
constexpr float Unscaled(uint64_t weight) { return static_cast<float>(weight) / kWholeWeight; }

// `weight` times the first 24 bits of `fraction`, rounded down.
constexpr uint64_t Share(uint64_t weight, float fraction) {
  const auto part = static_cast<uint64_t>(std::max(fraction, 0.0f) * 0x1p24f);
  return (weight >> 24) * part + ((weight & 0xffffff) * part >> 24);
}

}  // namespace isofuse::portable
