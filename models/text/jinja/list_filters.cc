// Filters that go through the items of their subject.

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "models/text/jinja/access.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {
namespace {

using Values = std::vector<Value>;

absl::StatusOr<Values> ItemsOf(const Call& call) {
  return Items(call.subject, call.runtime.budget);
}

Value Generator(Values items) { return Value(List{std::move(items), List::Kind::kGenerator}); }

// Follows an `attribute` argument, such as "function.name" or 0, from `item`.
Result Follow(Value item, const Value& path, Budget& budget) {
  if (!path.present()) return item;
  if (!path.text()) return Subscript(item, path, budget);
  for (const absl::string_view part : absl::StrSplit(path.text()->bytes(), '.')) {
    RETURN_IF_ERROR(budget.Spend(1));
    int64_t index = 0;
    const Value key = absl::SimpleAtoi(part, &index)
                          ? Value(index)
                          : Value(Text(std::string_view(part.data(), part.size())));
    ASSIGN_OR_RETURN(item, Subscript(item, key, budget));
  }
  return item;
}

struct Keyed {
  Value key;
  Value item;
};

absl::StatusOr<std::vector<Keyed>> WithKeys(const Values& items, const Value& path,
                                            const Value& case_sensitive, Budget& budget) {
  std::vector<Keyed> keyed;
  for (const Value& item : items) {
    ASSIGN_OR_RETURN(Value key, Follow(item, path, budget));
    RETURN_IF_ERROR(budget.Spend(key.weight()));
    if (key.text() && !case_sensitive.truthy()) key = Value(Lower(*key.text()));
    keyed.push_back({std::move(key), item});
  }
  return keyed;
}

absl::StatusOr<Values> Sorted(const Values& items, const Value& path, const Value& case_sensitive,
                              bool descending, Budget& budget) {
  ASSIGN_OR_RETURN(std::vector<Keyed> keyed, WithKeys(items, path, case_sensitive, budget));
  absl::Status status;
  std::ranges::stable_sort(keyed, [&](const Keyed& a, const Keyed& b) {
    const auto order = Order(a.key, b.key);
    status.Update(order.status());
    return order.ok() && (descending ? std::is_gt(*order) : std::is_lt(*order));
  });
  RETURN_IF_ERROR(status);
  Values sorted;
  for (Keyed& entry : keyed) sorted.push_back(std::move(entry.item));
  return sorted;
}

Result Sort(const Call& call) {
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  ASSIGN_OR_RETURN(Values sorted,
                   Sorted(items, call[2], call[1], call[0].truthy(), call.runtime.budget));
  return Value(List{std::move(sorted)});
}

Result SortDict(const Call& call) {
  if (!call.subject.dict()) return Error("expected a dict, not %s", call.subject.type_name());
  const bool by_value = call[1].text() && call[1].text()->bytes() == "value";
  ASSIGN_OR_RETURN(Values sorted, Sorted(Pairs(*call.subject.dict()), Value(int64_t{by_value}),
                                         call[0], call[2].truthy(), call.runtime.budget));
  return Value(List{std::move(sorted)});
}

template <bool kLargest>
Result Extreme(const Call& call) {
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  ASSIGN_OR_RETURN(const Values sorted,
                   Sorted(items, call[1], call[0], kLargest, call.runtime.budget));
  return sorted.empty() ? Value() : sorted.front();
}

Result Unique(const Call& call) {
  Budget& budget = call.runtime.budget;
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  ASSIGN_OR_RETURN(const std::vector<Keyed> keyed, WithKeys(items, call[1], call[0], budget));
  Values keys;
  Values kept;
  for (const auto& [key, item] : keyed) {
    ASSIGN_OR_RETURN(const bool seen, Compare("in", key, Value(List{keys}), budget));
    if (seen) continue;
    keys.push_back(key);
    kept.push_back(item);
  }
  return Generator(std::move(kept));
}

Result Length(const Call& call) {
  const Value& subject = call.subject;
  if (subject.list() && subject.list()->kind != List::Kind::kGenerator) {
    return Value(static_cast<int64_t>(subject.list()->items.size()));
  }
  if (subject.dict()) return Value(static_cast<int64_t>(subject.dict()->entries().size()));
  if (!subject.defined()) return Value(int64_t{0});
  if (!subject.text()) return Error("%s has no length", subject.type_name());
  RETURN_IF_ERROR(call.runtime.budget.Spend(subject.weight()));
  return Value(static_cast<int64_t>(CountCharacters(subject.text()->bytes())));
}

template <Ends kEnd>
Result Outermost(const Call& call) {
  if (call.subject.text()) {
    return Subscript(call.subject, Value(int64_t{kEnd == Ends::kLeft ? 0 : -1}),
                     call.runtime.budget);
  }
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  if (items.empty()) return Value();
  return kEnd == Ends::kLeft ? items.front() : items.back();
}

Result ToList(const Call& call) {
  ASSIGN_OR_RETURN(Values items, ItemsOf(call));
  return Value(List{std::move(items)});
}

Result Entries(const Call& call) {
  if (!call.subject.defined()) return Generator({});
  if (!call.subject.dict()) return Error("expected a dict, not %s", call.subject.type_name());
  return Generator(Pairs(*call.subject.dict()));
}

Result Reverse(const Call& call) {
  if (call.subject.text()) {
    const Value none(nullptr);
    return Slice(call.subject, none, none, Value(int64_t{-1}), call.runtime.budget);
  }
  ASSIGN_OR_RETURN(Values items, ItemsOf(call));
  std::ranges::reverse(items);
  // Jinja has to collect a generator to reverse it.
  const bool collected = call.subject.list() && call.subject.list()->kind == List::Kind::kGenerator;
  return collected ? Value(List{std::move(items)}) : Generator(std::move(items));
}

Result JoinFilter(const Call& call) {
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  ASSIGN_OR_RETURN(const Text separator, ToText(call[0]));
  Text joined;
  for (const Value& item : items) {
    if (&item != items.data()) joined.Append(separator);
    ASSIGN_OR_RETURN(const Value part, Follow(item, call[1], call.runtime.budget));
    RETURN_IF_ERROR(call.runtime.budget.Spend(part.weight()));
    ASSIGN_OR_RETURN(const Text text, ToText(part));
    joined.Append(text);
  }
  return Value(std::move(joined));
}

Result Sum(const Call& call) {
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  Value sum = call[1].defined() ? call[1] : Value(int64_t{0});
  for (const Value& item : items) {
    ASSIGN_OR_RETURN(const Value term, Follow(item, call[0], call.runtime.budget));
    ASSIGN_OR_RETURN(sum, Calculate("+", sum, term, call.runtime.budget));
  }
  return sum;
}

// Applies the filter or test named by the argument at `place`, with the arguments that follow it.
Result Delegate(const Call& call, size_t place, const Value& item, decltype(&ApplyTest) apply) {
  ASSIGN_OR_RETURN(const Text name, call.TextAt(place));
  const auto rest = std::span(call.arguments.positional).subspan(place + 1);
  return apply(name.bytes(), item, {{rest.begin(), rest.end()}, call.arguments.named},
               call.runtime);
}

Result MapItem(const Call& call, const Value& item) {
  if (!call.arguments.positional.empty()) {
    // Each such step would recurse outside the evaluator's count of depth.
    if (call[0].text() && call[0].text()->bytes() == "map") return Error("cannot map 'map'");
    return Delegate(call, 0, item, ApplyFilter);
  }
  const Value* path = call.arguments.named.Find("attribute");
  if (path == nullptr) return Error("needs a filter or an attribute");
  ASSIGN_OR_RETURN(Value found, Follow(item, *path, call.runtime.budget));
  const Value* otherwise = call.arguments.named.Find("default");
  return !found.defined() && otherwise && otherwise->present() ? *otherwise : std::move(found);
}

Result Map(const Call& call) {
  if (!call.subject.truthy()) return Generator({});
  ASSIGN_OR_RETURN(Values items, ItemsOf(call));
  for (Value& item : items) {
    ASSIGN_OR_RETURN(item, MapItem(call, item));
  }
  return Generator(std::move(items));
}

template <bool kKeep, bool kByAttribute>
Result Select(const Call& call) {
  if (!call.subject.truthy()) return Generator({});
  const size_t test = kByAttribute ? 1 : 0;
  if (call.arguments.positional.size() < test) return Error("needs an attribute");
  ASSIGN_OR_RETURN(const Values items, ItemsOf(call));
  Values kept;
  for (const Value& item : items) {
    ASSIGN_OR_RETURN(Value verdict,
                     Follow(item, kByAttribute ? call[0] : Value(), call.runtime.budget));
    if (call.arguments.positional.size() > test) {
      ASSIGN_OR_RETURN(verdict, Delegate(call, test, verdict, ApplyTest));
    }
    if (verdict.truthy() == kKeep) kept.push_back(item);
  }
  return Generator(std::move(kept));
}

// Those that pay for their work item by item do not pay for the whole subject as well.
constexpr auto kListFilters = std::to_array<Builtin>({
    {"count", "", Length, false},
    {"dictsort", "case_sensitive by reverse", SortDict},
    {"first", "", Outermost<Ends::kLeft>, false},
    {"items", "", Entries},
    {"join", "d attribute", JoinFilter, false},
    {"last", "", Outermost<Ends::kRight>, false},
    {"length", "", Length, false},
    {"list", "", ToList, false},
    {"map", "*", Map, false},
    {"max", "case_sensitive attribute", Extreme<true>},
    {"min", "case_sensitive attribute", Extreme<false>},
    {"reject", "*", Select<false, false>, false},
    {"rejectattr", "*", Select<false, true>, false},
    {"reverse", "", Reverse, false},
    {"select", "*", Select<true, false>, false},
    {"selectattr", "*", Select<true, true>, false},
    {"sort", "reverse case_sensitive attribute", Sort},
    {"sum", "attribute start", Sum, false},
    {"unique", "case_sensitive attribute", Unique},
});

}  // namespace

std::span<const Builtin> ListFilters() { return kListFilters; }

}  // namespace isofuse::jinja
