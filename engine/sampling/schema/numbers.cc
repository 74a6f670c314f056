#include "engine/sampling/schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <tuple>

namespace isofuse::schema {
namespace {

constexpr int kMostWholeDigits = 20;  // Enough for 64 bits.
constexpr int kMostLeadingZeros = 15;
// Decimals of this many digits are distinct as doubles, so none is rounded onto a bound.
constexpr int kExactDigits = 15;
constexpr int64_t kLargestDivisor = 1024;

struct Digits {
  explicit Digits(Number number) : whole(Decimal(std::fabs(number))) {
    const size_t point = whole.find('.');
    if (point == std::string::npos) return;
    decimals = whole.substr(point + 1);
    whole.resize(point);
  }

  std::string whole;
  std::string decimals;
};

struct NumberMachine {
  template <typename State>
  static void AddCuts(const State& /*at*/, Dfa::Cuts& cuts) {
    for (char32_t code = '-'; code <= '9' + 1; ++code) cuts.push_back(code);
  }

  static bool IsDigit(char32_t code) { return code >= '0' && code <= '9'; }
};

struct Syntax : NumberMachine {
  enum Part : uint8_t { kStart, kSign, kWhole, kPoint, kDecimals };

  struct State {
    auto operator<=>(const State&) const = default;

    Part part = kStart;
    bool needs_value = false;  // It is negative, and all digits so far are 0.
    bool has_fraction = false;
    int zeros = 0;  // Leading ones, until another digit comes.
    int digits = 0;
  };

  bool Accepts(const State& at) const {
    if (at.needs_value) return false;
    return at.part == kWhole ? whole : at.part == kDecimals && (whole || at.has_fraction);
  }

  std::optional<State> Step(State at, char32_t code) const {
    if (code == '-' && at.part == kStart) return State{.part = kSign, .needs_value = true};
    if (code == '.' && at.part == kWhole && fractional) {
      at.part = kPoint;
      return at;
    }
    if (!IsDigit(code) || (at.part == kWhole && at.zeros > 0)) return std::nullopt;
    at.part = at.part >= kPoint ? kDecimals : kWhole;
    if (code == '0' && at.digits == 0) {
      ++at.zeros;
    } else {
      at = {.part = at.part, .has_fraction = at.has_fraction, .digits = at.digits + 1};
    }
    at.has_fraction |= !whole && at.part == kDecimals && code != '0';
    if (at.zeros > kMostLeadingZeros ||
        at.digits > (at.part == kWhole ? kMostWholeDigits : most_digits))
      return std::nullopt;
    return at;
  }

  bool whole;
  bool fractional;
  int most_digits;
};

// Compares a number with a bound, digit by digit.
struct Comparison : NumberMachine {
  struct State {
    auto operator<=>(const State&) const = default;

    bool negative = false;
    bool past_point = false;
    int order = 0;     // Of the sizes, as far as the digits so far tell.
    size_t place = 0;  // In the part that is being read, as long as that matters.
  };

  State EndWholePart(State at) const {
    if (at.past_point) return at;
    if (at.place != bound.whole.size()) at.order = at.place < bound.whole.size() ? -1 : 1;
    return {at.negative, true, at.order};
  }

  bool Accepts(State at) const {
    if (at.negative != negative) return allowed[negative ? 2 : 0];
    at = EndWholePart(at);
    const int order = at.order == 0 && at.place < bound.decimals.size() ? -1 : at.order;
    return allowed[1 + (negative ? -order : order)];
  }

  std::optional<State> Step(State at, char32_t code) const {
    if (code == '-') return State{.negative = true};
    if (code == '.') return EndWholePart(at);
    if (!IsDigit(code)) return std::nullopt;
    if (at.negative != negative || (at.past_point && at.order != 0)) return at;
    const std::string& digits = at.past_point ? bound.decimals : bound.whole;
    if (!at.past_point && at.place >= digits.size()) return State{at.negative, true, 1};
    const char32_t digit = at.place < digits.size() ? digits[at.place] : '0';
    if (at.order == 0 && code != digit) at.order = code < digit ? -1 : 1;
    at.place = at.past_point && at.order != 0 ? 0 : std::min(at.place + 1, digits.size());
    return at;
  }

  Digits bound;
  bool negative;
  std::array<bool, 3> allowed;  // Less, equal, greater.
};

// Keeps the remainder of a number, scaled so that the divisor is whole.
struct Division : NumberMachine {
  using State = std::pair<int64_t, int>;  // The remainder; the decimals read, or -1.

  explicit Division(Number number) {
    const Digits digits(number);
    const std::string text = digits.whole + digits.decimals;
    decimals = static_cast<int>(digits.decimals.size());
    std::from_chars(text.data(), text.data() + text.size(), divisor);
  }

  bool Accepts(State at) const {
    auto [remainder, read] = at;
    for (read = std::max(read, 0); read < decimals; ++read) remainder = remainder * 10 % divisor;
    return remainder == 0;
  }

  std::optional<State> Step(State at, char32_t code) const {
    const auto [remainder, read] = at;
    if (code == '-' || (code == '0' && read == decimals)) return at;
    if (code == '.' && read < 0) return State(remainder, 0);
    if (!IsDigit(code) || read == decimals) return std::nullopt;
    return State((remainder * 10 + (code - '0')) % divisor, read < 0 ? read : read + 1);
  }

  int64_t divisor = kLargestDivisor + 1;
  int decimals = 0;
};

Dfa Multiples(Number divisor, Budget& budget) {
  return Dfa::Explore(Division::State(0, -1), Division(divisor), budget);
}

}  // namespace

void NumberLimits::Narrow(const NumberLimits& other) {
  lowest = std::max(lowest, other.lowest);
  if (Bound{-other.highest.value, other.highest.excluded} > Bound{-highest.value, highest.excluded})
    highest = other.highest;
  excluded.insert(excluded.end(), other.excluded.begin(), other.excluded.end());
  divisors.insert(divisors.end(), other.divisors.begin(), other.divisors.end());
  non_divisors.insert(non_divisors.end(), other.non_divisors.begin(), other.non_divisors.end());
}

bool NumberLimits::IsPlainlyEmpty() const {
  return lowest.value > highest.value ||
         (lowest.value == highest.value && (lowest.excluded || highest.excluded));
}

bool NumberLimits::Allows(Number number, Budget& budget) const {
  const auto divides = [&](Number divisor) {
    return Multiples(divisor, budget).Matches(Decimal(number));
  };
  budget.Spend(1 + excluded.size() / 8);
  return (lowest.excluded ? number > lowest.value : number >= lowest.value) &&
         (highest.excluded ? number < highest.value : number <= highest.value) &&
         std::ranges::count(excluded, number) == 0 && std::ranges::all_of(divisors, divides) &&
         std::ranges::none_of(non_divisors, divides);
}

bool NumberLimits::AllowsShrinking() const {
  return *this == NumberLimits{lowest, highest} && lowest.value <= 0 && highest.value >= 0;
}

bool NumberLimits::AllowsGrowing() const {
  return *this == NumberLimits{lowest, highest} &&
         (lowest.value >= 0 || lowest.value == -kInfinity) &&
         (highest.value <= 0 || highest.value == kInfinity);
}

bool IsWhole(Number number) { return std::floor(number) == number; }

bool IsUsableDivisor(Number divisor) { return Division(divisor).divisor <= kLargestDivisor; }

std::string Decimal(Number number) {
  std::array<char, 400> text{};
  char* const end = text.data() + text.size();
  const auto written =
      IsWhole(number)
          ? std::to_chars(text.data(), end, number + 0, std::chars_format::fixed, 0)
          : std::to_chars(text.data(), end, static_cast<double>(number), std::chars_format::fixed);
  return {text.data(), written.ptr};
}

Dfa NumberTexts(const NumberLimits& limits, bool whole, bool fractional, Budget& budget) {
  const bool is_free = whole && limits == NumberLimits();
  Dfa texts = Dfa::Explore(Syntax::State(),
                           Syntax{{}, whole, fractional, is_free ? kMostWholeDigits : kExactDigits},
                           budget);
  const auto narrow = [&](const Dfa& other) { texts = texts.Intersection(other, budget); };
  const auto compare = [&](Number bound, std::array<bool, 3> allowed) {
    if (std::isinf(bound)) return;
    narrow(Dfa::Explore(Comparison::State(), Comparison{{}, Digits(bound), bound < 0, allowed},
                        budget));
  };
  compare(limits.highest.value, {true, !limits.highest.excluded, false});
  compare(limits.lowest.value, {false, !limits.lowest.excluded, true});
  for (const Number number : limits.excluded) compare(number, {true, false, true});
  for (const Number divisor : limits.divisors) narrow(Multiples(divisor, budget));
  for (const Number divisor : limits.non_divisors)
    narrow(Multiples(divisor, budget).Complement(budget));
  return texts;
}

}  // namespace isofuse::schema
