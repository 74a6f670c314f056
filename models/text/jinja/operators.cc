#include "models/text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/numeric/int128.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {
namespace {

absl::Status Overflow() { return Error("a number is too large"); }

Result Narrow(absl::int128 wide) {
  const auto narrow = static_cast<int64_t>(wide);
  if (narrow != wide) return Overflow();
  return Value(narrow);
}

Result IntegerPower(int64_t base, int64_t exponent) {
  // Beyond 64 only the parity matters: the base is -1, 0 or 1, or the result overflows.
  if (exponent > 64) exponent = 64 + exponent % 2;
  int64_t power = 1;
  for (int64_t i = 0; i < exponent; ++i) {
    if (__builtin_mul_overflow(power, base, &power)) return Overflow();
  }
  return Value(power);
}

// Python's remainder has the sign of the divisor.
template <typename Number>
Number WithSignOf(Number divisor, Number remainder) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

Result IntegerArithmetic(std::string_view op, absl::int128 a, absl::int128 b) {
  if (op == "+") return Narrow(a + b);
  if (op == "-") return Narrow(a - b);
  if (op == "*") return Narrow(a * b);
  if (op == "**") return IntegerPower(static_cast<int64_t>(a), static_cast<int64_t>(b));
  const absl::int128 remainder = WithSignOf(b, a % b);
  return Narrow(op == "%" ? remainder : (a - remainder) / b);
}

double FloatArithmetic(std::string_view op, double a, double b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op == "/") return a / b;
  if (op == "**") return std::pow(a, b);
  const double remainder = WithSignOf(b, std::fmod(a, b));
  return op == "%" ? remainder : std::round((a - remainder) / b);
}

Result Arithmetic(std::string_view op, const Value& left, const Value& right) {
  const double a = left.number().value_or(0);
  const double b = right.number().value_or(0);
  if (b == 0 && (op == "/" || op == "//" || op == "%")) return Error("division by zero");
  const auto whole_a = left.integer();
  const auto whole_b = right.integer();
  if (whole_a && whole_b && op != "/" && (op != "**" || b >= 0)) {
    return IntegerArithmetic(op, *whole_a, *whole_b);
  }
  const double result = FloatArithmetic(op, a, b);
  if (!std::isfinite(result)) return Overflow();
  return Value(result);
}

Result Concatenate(const Value& left, const Value& right) {
  ASSIGN_OR_RETURN(const Text first, ToText(left));
  ASSIGN_OR_RETURN(const Text second, ToText(right));
  Text joined;
  joined.Append(first);
  joined.Append(second);
  return Value(std::move(joined));
}

Value AddTexts(const Text& left, const Text& right) {
  const bool markup = left.markup() || right.markup();
  Text sum = markup ? EscapeHtml(left) : left;
  sum.Append(markup ? EscapeHtml(right) : right);
  return Value(std::move(sum));
}

Value AddLists(List left, const List& right) {
  left.items.insert(left.items.end(), right.items.begin(), right.items.end());
  return Value(std::move(left));
}

Result Repeat(const Value& sequence, int64_t times, Budget& budget) {
  times = std::clamp<int64_t>(times, 0, kMaxSteps + 1);
  if (sequence.text()) {
    RETURN_IF_ERROR(budget.Spend(times));
    Text repeated;
    for (int64_t i = 0; i < times; ++i) repeated.Append(*sequence.text());
    return Value(std::move(repeated));
  }
  RETURN_IF_ERROR(budget.Spend(times * sequence.weight()));
  List repeated{.kind = sequence.list()->kind};
  for (int64_t i = 0; i < times; ++i) {
    std::ranges::copy(sequence.list()->items, std::back_inserter(repeated.items));
  }
  return Value(std::move(repeated));
}

bool AreAlikeLists(const Value& left, const Value& right) {
  return left.list() && right.list() && left.list()->kind == right.list()->kind;
}

Result Combine(std::string_view op, const Value& left, const Value& right, Budget& budget) {
  if (op == "~") return Concatenate(left, right);
  if (left.number() && right.number()) return Arithmetic(op, left, right);
  if (op == "+" && left.text() && right.text()) return AddTexts(*left.text(), *right.text());
  if (op == "+" && AreAlikeLists(left, right)) return AddLists(*left.list(), *right.list());
  if (op == "*") {
    const auto times = left.integer() ? left.integer() : right.integer();
    const Value& sequence = left.integer() ? right : left;
    if (times && (sequence.text() || sequence.list())) return Repeat(sequence, *times, budget);
  }
  if (op == "%" && left.text()) {
    const bool several = right.list() && right.list()->kind == List::Kind::kTuple;
    const auto values = several ? std::span(right.list()->items) : std::span(&right, 1);
    ASSIGN_OR_RETURN(Text formatted, FormatPercent(*left.text(), values, budget));
    return Value(std::move(formatted));
  }
  return Error("cannot apply %s to %s and %s", std::string(op), left.type_name(),
               right.type_name());
}

bool Equal(const Value& left, const Value& right) {
  if (left.integer() && right.integer()) return left.integer() == right.integer();
  if (left.number() && right.number()) return left.number() == right.number();
  if (left.type() != right.type()) return false;
  if (left.text()) return left.text()->bytes() == right.text()->bytes();
  if (left.list()) {
    return AreAlikeLists(left, right) &&
           std::ranges::equal(left.list()->items, right.list()->items, Equal);
  }
  if (left.dict()) {
    return left.dict()->entries().size() == right.dict()->entries().size() &&
           std::ranges::all_of(left.dict()->entries(), [&](const auto& entry) {
             const Value* other = right.dict()->Find(entry.first);
             return other != nullptr && Equal(entry.second, *other);
           });
  }
  return left.attributes() == right.attributes() && left.loop() == right.loop() &&
         left.macro() == right.macro() && left.builtin() == right.builtin();
}

absl::StatusOr<bool> Contains(const Value& whole, const Value& part, Budget& budget) {
  RETURN_IF_ERROR(budget.Spend(whole.dict() ? part.weight() : whole.weight()));
  if (whole.dict()) return whole.dict()->Find(part) != nullptr;
  if (whole.list()) {
    return std::ranges::any_of(whole.list()->items,
                               [&](const Value& item) { return Equal(item, part); });
  }
  if (whole.text() && part.text()) {
    return Find(whole.text()->bytes(), part.text()->bytes()) != std::string_view::npos;
  }
  if (!whole.defined()) return false;
  return Error("cannot look for %s in %s", part.type_name(), whole.type_name());
}

}  // namespace

Result Calculate(std::string_view op, const Value& left, const Value& right, Budget& budget) {
  return budget.Admit(Combine(op, left, right, budget));
}

absl::StatusOr<bool> Compare(std::string_view op, const Value& left, const Value& right,
                             Budget& budget) {
  if (op.ends_with("in")) {
    ASSIGN_OR_RETURN(const bool found, Contains(right, left, budget));
    return found == (op == "in");
  }
  RETURN_IF_ERROR(budget.Spend(std::min(left.weight(), right.weight()) - 1));
  if (op == "==") return Equal(left, right);
  if (op == "!=") return !Equal(left, right);
  ASSIGN_OR_RETURN(const std::partial_ordering order, Order(left, right));
  if (std::is_eq(order)) return op.ends_with('=');
  return op.starts_with('<') == std::is_lt(order);
}

absl::StatusOr<std::partial_ordering> Order(const Value& left, const Value& right) {
  if (left.integer() && right.integer()) return left.integer() <=> right.integer();
  if (left.number() && right.number()) return left.number() <=> right.number();
  if (left.text() && right.text()) return left.text()->bytes() <=> right.text()->bytes();
  if (!AreAlikeLists(left, right)) {
    return Error("cannot order %s and %s", left.type_name(), right.type_name());
  }
  const std::vector<Value>& a = left.list()->items;
  const std::vector<Value>& b = right.list()->items;
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, Equal);
  if (in_a == a.end() || in_b == b.end()) return a.size() <=> b.size();
  return Order(*in_a, *in_b);
}

}  // namespace isofuse::jinja
