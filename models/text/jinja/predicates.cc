// Jinja's tests, as in `x is defined`.

#include <array>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"

namespace isofuse::jinja {
namespace {

using enum Value::Type;

template <Value::Type... kTypes>
Result IsOneOf(const Call& call) {
  return Value((call.subject.is(kTypes) || ...));
}

Result IsDefined(const Call& call) { return Value(call.subject.defined()); }

template <bool kTruth>
Result IsBoolean(const Call& call) {
  return Value(call.subject.is(kBoolean) && call.subject.truthy() == kTruth);
}

Result IsSequence(const Call& call) {
  if (const List* list = call.subject.list()) return Value(list->kind != List::Kind::kGenerator);
  return IsOneOf<kUndefined, kText, kDict>(call);
}

Result LeavesRemainder(const Call& call, const Value& divisor, double remainder) {
  ASSIGN_OR_RETURN(const Value left, Calculate("%", call.subject, divisor, call.runtime.budget));
  return Value(left.number() == remainder);
}

Result IsEven(const Call& call) { return LeavesRemainder(call, Value(int64_t{2}), 0); }
Result IsOdd(const Call& call) { return LeavesRemainder(call, Value(int64_t{2}), 1); }
Result IsDivisible(const Call& call) { return LeavesRemainder(call, call[0], 0); }

template <char... kOperator>
Result Compares(const Call& call) {
  const std::string op = {kOperator...};
  ASSIGN_OR_RETURN(const bool holds, Compare(op, call.subject, call[0], call.runtime.budget));
  return Value(holds);
}

Result IsSame(const Call& call) {
  if (!call[0].is(kNone) && !call[0].is(kBoolean)) return Error("supports none, true and false");
  return Value(call.subject.is(call[0].type()) && call.subject.truthy() == call[0].truthy());
}

// Jinja's undefined value counts as callable, iterable and a sequence.
constexpr auto kPredicates = std::to_array<Builtin>({
    {"defined", "", IsDefined, false},
    {"undefined", "", IsOneOf<kUndefined>, false},
    {"none", "", IsOneOf<kNone>, false},
    {"string", "", IsOneOf<kText>, false},
    {"mapping", "", IsOneOf<kDict>, false},
    {"boolean", "", IsOneOf<kBoolean>, false},
    {"integer", "", IsOneOf<kInteger>, false},
    {"float", "", IsOneOf<kFloat>, false},
    {"number", "", IsOneOf<kBoolean, kInteger, kFloat>, false},
    {"iterable", "", IsOneOf<kUndefined, kText, kList, kDict, kLoop>, false},
    {"callable", "", IsOneOf<kUndefined, kLoop, kMacro, kBuiltin>, false},
    {"sequence", "", IsSequence, false},
    {"true", "", IsBoolean<true>, false},
    {"false", "", IsBoolean<false>, false},
    {"sameas", "other", IsSame, false},
    {"even", "", IsEven},
    {"odd", "", IsOdd},
    {"divisibleby", "num", IsDivisible},
    {"in", "seq", Compares<'i', 'n'>},
    {"==", "other", Compares<'=', '='>},
    {"eq", "other", Compares<'=', '='>},
    {"equalto", "other", Compares<'=', '='>},
    {"!=", "other", Compares<'!', '='>},
    {"ne", "other", Compares<'!', '='>},
    {"<", "other", Compares<'<'>},
    {"lt", "other", Compares<'<'>},
    {"lessthan", "other", Compares<'<'>},
    {"<=", "other", Compares<'<', '='>},
    {"le", "other", Compares<'<', '='>},
    {">", "other", Compares<'>'>},
    {"gt", "other", Compares<'>'>},
    {"greaterthan", "other", Compares<'>'>},
    {">=", "other", Compares<'>', '='>},
    {"ge", "other", Compares<'>', '='>},
});

}  // namespace

std::span<const Builtin> Predicates() { return kPredicates; }

}  // namespace isofuse::jinja
