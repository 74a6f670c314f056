// Numbers as sets of decimal texts.
#pragma once

#include <compare>
#include <limits>
#include <string>
#include <vector>

#include "engine/sampling/schema/dfa.h"

namespace isofuse::schema {

// Holds every double and every 64-bit integer.
using Number = long double;

inline constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

// One end of a range.
struct Bound {
  auto operator<=>(const Bound&) const = default;

  Number value;
  bool excluded = false;
};

struct NumberLimits {
  auto operator<=>(const NumberLimits&) const = default;

  void Narrow(const NumberLimits& other);
  bool IsPlainlyEmpty() const;
  bool Allows(Number number, Budget& budget) const;

  // Whether the allowed numbers stay so when they are divided, or multiplied, by ten.
  bool AllowsShrinking() const;
  bool AllowsGrowing() const;

  Bound lowest = {-kInfinity};
  Bound highest = {kInfinity};
  std::vector<Number> excluded;
  std::vector<Number> divisors;
  std::vector<Number> non_divisors;
};

bool IsWhole(Number number);

// An automaton needs a state for each remainder.
bool IsUsableDivisor(Number divisor);

// Without an exponent, and as short as a double allows.
std::string Decimal(Number number);

// The texts without an exponent of the allowed numbers that are `whole`, `fractional` or either.
Dfa NumberTexts(const NumberLimits& limits, bool whole, bool fractional, Budget& budget);

}  // namespace isofuse::schema
