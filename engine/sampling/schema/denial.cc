#include "engine/sampling/schema/denial.h"

#include <set>

namespace isofuse::schema {
namespace {

// How far into an array the one item may lie that breaks a rule for all of them.
constexpr size_t kMostItemsBeforeBreach = 8;

std::vector<Facts> BreakCount(Count Facts::*count, const Facts& denied) {
  std::vector<Facts> breaches;
  const auto [least, most] = denied.*count;
  if (least > 0) breaches.emplace_back().*count = {0, least - 1};
  if (most < kUnbounded) breaches.emplace_back().*count = {most + 1, kUnbounded};
  return breaches;
}

std::vector<Facts> BreakString(const Facts& denied) {
  std::vector<Facts> breaches = BreakCount(&Facts::length, denied);
  if (denied.strings) breaches.push_back({.excluded_strings = *denied.strings});
  for (const PatternId pattern : denied.patterns) breaches.push_back({.patterns = {~pattern}});
  return breaches;
}

std::vector<Facts> BreakNumber(const Facts& denied) {
  std::vector<Facts> breaches;
  const auto add = [&](NumberLimits limits) { breaches.push_back({.limits = std::move(limits)}); };
  const NumberLimits& limits = denied.limits;
  if (denied.numbers) add({.excluded = *denied.numbers});
  if (limits.lowest.value > -kInfinity)
    add({.highest = {limits.lowest.value, !limits.lowest.excluded}});
  if (limits.highest.value < kInfinity)
    add({.lowest = {limits.highest.value, !limits.highest.excluded}});
  for (const Number divisor : limits.divisors) add({.non_divisors = {divisor}});
  return breaches;
}

std::vector<Facts> BreakBounds(Types type, const Facts& denied) {
  if ((type & kNumber) != 0) return BreakNumber(denied);
  if (type == kString) return BreakString(denied);
  if (type == kArray) return BreakCount(&Facts::items, denied);
  return type == kObject ? BreakCount(&Facts::properties, denied) : std::vector<Facts>();
}

}  // namespace

bool Denier::Excludes(Conjunction schemas, SchemaId other) {
  schemas.push_back(other);
  return is_empty_(std::move(schemas));
}

void Denier::BreakArray(const Facts& shape, const Facts& denied, Breaches& breaches) {
  const size_t end =
      std::max(shape.first_items.size(), denied.first_items.size()) + kMostItemsBeforeBreach;
  for (size_t i = 0; i < end && i < shape.items.most; ++i) {
    for (const SchemaId schema : denied.Item(i)) {
      if (Excludes(shape.Item(i), ~schema)) continue;
      budget_.Spend(20 + i);
      Facts facts = {.first_items = std::vector<Conjunction>(i),
                     .items = {static_cast<int>(i) + 1}};
      facts.first_items.push_back({~schema});
      // If no item can meet the schema, the first one will do.
      const bool always = Excludes(shape.Item(i), schema);
      breaches.push_back({std::move(facts), always && i < shape.items.least});
      if (always) return;
    }
  }
}

void Denier::BreakObject(const Facts& shape, const Facts& denied, Breaches& breaches) {
  std::vector<std::string_view> names = NamesOf(shape);
  budget_.Spend(names.size() + denied.required.size());
  const std::set named(names.begin(), names.end());
  const auto is_required = [&](std::string_view name) {
    return std::ranges::binary_search(shape.required, name);
  };
  for (const std::string_view name : denied.required) {
    if (is_required(name)) continue;
    breaches.push_back({{.values = {{name, kNoValue}}}, !named.contains(name)});
    if (breaches.back().is_free) return;
  }
  // Returns whether that is free.
  const auto break_member = [&](std::string_view name) {
    for (const SchemaId schema : MemberSchemas(denied, name, patterns_, Certainty::kSure)) {
      const Conjunction own = MemberSchemas(shape, name, patterns_);
      if (Excludes(own, ~schema)) continue;
      breaches.push_back({Facts{.values = {{name, ~schema}}, .required = {name}},
                          is_required(name) && Excludes(own, schema)});
      if (breaches.back().is_free) return true;
    }
    return false;
  };
  std::ranges::stable_partition(names, is_required);
  if (std::ranges::any_of(names, break_member) || !breaches.empty()) return;
  // The last resort is a member that only the denied schema knows.
  for (const std::string_view name : NamesOf(denied)) {
    if (!named.contains(name)) break_member(name);
  }
}

bool Denier::AddWays(const Facts& shape, const Facts& denied, std::vector<Facts>& ways) {
  Breaches breaches;
  if ((shape.types & ~denied.types) != 0)
    breaches.push_back({{.types = static_cast<Types>(~denied.types)}});
  if ((shape.types & denied.types) != 0) {
    for (Facts& facts : BreakBounds(shape.types, denied)) breaches.push_back({std::move(facts)});
    if (shape.types == kArray) BreakArray(shape, denied, breaches);
    if (shape.types == kObject) BreakObject(shape, denied, breaches);
  }
  if (!breaches.empty() && breaches.back().is_free)
    breaches.erase(breaches.begin(), breaches.end() - 1);
  for (const auto& [facts, is_free] : breaches) {
    Facts way = shape;
    Merge(way, facts, patterns_, budget_);
    if (way.types == 0) continue;
    if (is_free || way == shape) {
      ways = {std::move(way)};
      return true;
    }
    ways.push_back(std::move(way));
  }
  return false;
}

}  // namespace isofuse::schema
