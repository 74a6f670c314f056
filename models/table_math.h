// Functions for the tables that are made at loading. libm's last bit differs between systems, so
// these use only operations that IEEE 754 fixes. They are good to about 1e-15.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace isofuse::table_math {

// Adding this leaves the nearest integer in the low bits of the sum.
inline constexpr double kRounder = 0x1.8p52;

inline double Exp(double x) {
  if (!(std::abs(x) < 750)) return x < 0 ? 0 : x * std::numeric_limits<double>::infinity();
  const double n = (x * std::numbers::log2e + kRounder) - kRounder;
  const double rest = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;  // ln 2, in two parts.
  double series = 1;
  for (int k = 14; k > 0; --k) series = 1 + series * rest / k;
  return std::ldexp(series, static_cast<int>(n));
}

inline double Log(double x) {
  if (x == 0) return -std::numeric_limits<double>::infinity();
  if (x < 0) return std::numeric_limits<double>::quiet_NaN();
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --exponent;
  }
  const double ratio = (fraction - 1) / (fraction + 1);
  double series = 0;
#pragma GCC unroll 11
  for (int k = 21; k > 0; k -= 2) series = series * (ratio * ratio) + 2.0 / k;
  return exponent * std::numbers::ln2 + ratio * series;
}

struct Turn {
  double cos;
  double sin;
};

// For angles of up to 2^25 radians.
inline Turn TurnBy(double angle) {
  const double shifted = angle * (2 / std::numbers::pi) + kRounder;
  const double quarters = shifted - kRounder;
  const double rest = (angle - quarters * 0x1.921fb54p0) - quarters * 0x1.10b4611a62633p-30;
  double cos = 1;
  double sin = 1;
#pragma GCC unroll 8
  for (int k = 16; k > 0; k -= 2) {
    cos = 1 - cos * (rest * rest * (1.0 / (k * (k - 1))));
    sin = 1 - sin * (rest * rest * (1.0 / (k * (k + 1))));
  }
  sin *= rest;
  const double cosines[4] = {cos, -sin, -cos, sin};
  const auto quarter = std::bit_cast<uint64_t>(shifted);
  return {cosines[quarter % 4], cosines[(quarter + 3) % 4]};
}

}  // namespace isofuse::table_math
