#include "models/text/jinja/builtins.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"
#include "models/text/jinja/access.h"
#include "models/text/jinja/error.h"

namespace isofuse::jinja {
namespace {

const Builtin* FindIn(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found != table.end() ? &*found : nullptr;
}

Result Get(const Call& call) {
  if (const Value* entry = call.subject.dict()->Find(call[0])) return *entry;
  return call[1].defined() ? call[1] : Value(nullptr);
}

Result Keys(const Call& call) {
  ASSIGN_OR_RETURN(auto keys, Items(call.subject, call.runtime.budget));
  return Value(List{std::move(keys), List::Kind::kView});
}

Result DictValues(const Call& call) {
  List values{.kind = List::Kind::kView};
  for (const auto& [key, value] : call.subject.dict()->entries()) values.items.push_back(value);
  return Value(std::move(values));
}

Result DictEntries(const Call& call) {
  return Value(List{Pairs(*call.subject.dict()), List::Kind::kView});
}

Result Cycle(const Call& call) {
  const std::vector<Value>& choices = call.arguments.positional;
  if (choices.empty()) return Error("needs something to cycle through");
  return choices[call.subject.loop()->index % choices.size()];
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"get", "key default", Get, false},
    {"items", "", DictEntries},
    {"keys", "", Keys},
    {"values", "", DictValues},
});

constexpr Builtin kCycle = {"cycle", "*", Cycle};

Result BindAndRun(const Builtin& builtin, const Value& subject, Arguments arguments,
                  Runtime& runtime) {
  if (builtin.parameters == "*") return builtin.run({subject, std::move(arguments), runtime});
  std::vector<std::string_view> parameters;
  const absl::string_view names(builtin.parameters.data(), builtin.parameters.size());
  for (const absl::string_view name : absl::StrSplit(names, ' ', absl::SkipEmpty())) {
    parameters.emplace_back(name.data(), name.size());
  }
  ASSIGN_OR_RETURN(const auto places, Bind(parameters, std::move(arguments)));
  Call call{subject, {}, runtime};
  for (const auto& place : places) call.arguments.positional.push_back(place.value_or(Value()));
  return builtin.run(call);
}

}  // namespace

absl::StatusOr<Text> Call::TextAt(size_t index) const {
  const Value& value = (*this)[index];
  if (!value.text()) return Error("expected a string, not %s", value.type_name());
  return *value.text();
}

absl::StatusOr<int64_t> Call::IntegerAt(size_t index, int64_t otherwise) const {
  const Value& value = (*this)[index];
  if (value.present() && !value.integer()) {
    return Error("expected an integer, not %s", value.type_name());
  }
  return value.integer().value_or(otherwise);
}

absl::StatusOr<std::vector<std::optional<Value>>> Bind(std::span<const std::string_view> parameters,
                                                       Arguments arguments) {
  if (arguments.positional.size() > parameters.size()) {
    return Error("too many arguments: %d at most", parameters.size());
  }
  std::vector<std::optional<Value>> places(parameters.size());
  std::ranges::move(arguments.positional, places.begin());
  for (const auto& [key, value] : arguments.named.entries()) {
    const std::string& name = key.text()->bytes();
    const size_t place = std::ranges::find(parameters, name) - parameters.begin();
    if (place == places.size() || places[place]) return Error("unexpected argument '%s'", name);
    places[place] = value;
  }
  return places;
}

Result Invoke(const Builtin& builtin, const Value& subject, Arguments arguments, Runtime& runtime) {
  int64_t steps = builtin.reads_subject ? subject.weight() : 1;
  for (const Value& argument : arguments.positional) steps += argument.weight();
  for (const auto& [name, argument] : arguments.named.entries()) steps += argument.weight();
  RETURN_IF_ERROR(runtime.budget.Spend(steps));
  Result result = BindAndRun(builtin, subject, std::move(arguments), runtime);
  if (result.ok()) return runtime.budget.Admit(std::move(result));
  return Error("%s: %s", std::string(builtin.name), result.status().message());
}

Result ApplyFilter(std::string_view name, const Value& subject, Arguments arguments,
                   Runtime& runtime) {
  const Builtin* filter = FindIn(ValueFilters(), name);
  if (filter == nullptr) filter = FindIn(ListFilters(), name);
  if (filter == nullptr) return Error("the filter '%s' is not supported", std::string(name));
  return Invoke(*filter, subject, std::move(arguments), runtime);
}

Result ApplyTest(std::string_view name, const Value& subject, Arguments arguments,
                 Runtime& runtime) {
  const Builtin* test = FindIn(Predicates(), name);
  if (test == nullptr) return Error("the test '%s' is not supported", std::string(name));
  return Invoke(*test, subject, std::move(arguments), runtime);
}

const Builtin* FindMethod(const Value& object, std::string_view name) {
  if (object.text()) return FindIn(StringMethods(), name);
  if (object.dict()) return FindIn(kDictMethods, name);
  return object.loop() && name == kCycle.name ? &kCycle : nullptr;
}

const Builtin* FindFunction(std::string_view name) { return FindIn(Functions(), name); }

}  // namespace isofuse::jinja
