#include "engine/sampling/schema/facts.h"

#include <iterator>
#include <set>

namespace isofuse::schema {
namespace {

void Narrow(Count& count, Count other) {
  count = {std::max(count.least, other.least), std::min(count.most, other.most)};
}

template <typename T>
void Narrow(std::optional<std::vector<T>>& choices, const std::optional<std::vector<T>>& other) {
  if (choices && other) {
    std::erase_if(*choices,
                  [&](const T& choice) { return !std::ranges::binary_search(*other, choice); });
  } else if (other) {
    choices = other;
  }
}

// Limits on a list of choices are applied to it at once. Returns whether any string is left.
bool MergeStrings(Facts& facts, const Facts& other, Patterns& patterns) {
  Narrow(facts.strings, other.strings);
  Append(facts.excluded_strings, other.excluded_strings);
  SortAndUnique(facts.excluded_strings);
  Append(facts.patterns, other.patterns);
  SortAndUnique(facts.patterns);
  Narrow(facts.length, other.length);
  if (!facts.strings)
    return facts.length.least <= facts.length.most && !patterns.Common(facts.patterns).empty();
  std::erase_if(*facts.strings, [&](std::string_view text) {
    const auto matches = [&](PatternId id) { return patterns.Matches(id, text); };
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    return (facts.length != Count() &&
            !facts.length.Allows(std::ranges::count_if(text, starts_character))) ||
           std::ranges::binary_search(facts.excluded_strings, text) ||
           !std::ranges::all_of(facts.patterns, matches);
  });
  facts.excluded_strings.clear();
  facts.patterns.clear();
  facts.length = {};
  return !facts.strings->empty();
}

bool MergeNumbers(Facts& facts, const Facts& other, Budget& budget) {
  Narrow(facts.numbers, other.numbers);
  facts.limits.Narrow(other.limits);
  if (!facts.numbers) return !facts.limits.IsPlainlyEmpty();
  std::erase_if(*facts.numbers, [&](Number number) {
    return (facts.types & (IsWhole(number) ? kWhole : kFractional)) == 0 ||
           !facts.limits.Allows(number, budget);
  });
  facts.limits = {};
  return !facts.numbers->empty();
}

bool MergeArrays(Facts& facts, const Facts& other) {
  facts.first_items.resize(std::max(facts.first_items.size(), other.first_items.size()),
                           facts.other_items);
  for (size_t i = 0; i < facts.first_items.size(); ++i) Append(facts.first_items[i], other.Item(i));
  Append(facts.other_items, other.other_items);
  Narrow(facts.items, other.items);
  if (other.unique != nullptr) facts.unique = other.unique;
  return facts.items.least <= facts.items.most;
}

bool MergeObjects(Facts& facts, const Facts& other, Patterns& patterns) {
  Append(facts.members, other.members);
  Append(facts.values, other.values);
  Append(facts.required, other.required);
  SortAndUnique(facts.required);
  Append(facts.names, other.names);
  if (other.properties.least > facts.properties.least)
    facts.fewest_properties = other.fewest_properties;
  Narrow(facts.properties, other.properties);
  const auto is_banned = [&](std::string_view name) {
    return std::ranges::count(MemberSchemas(facts, name, patterns), kNoValue) > 0;
  };
  return facts.properties.least <= facts.properties.most &&
         facts.required.size() <= facts.properties.most &&
         std::ranges::none_of(facts.required, is_banned);
}

}  // namespace

size_t Facts::size() const {
  return (strings ? strings->size() : 0) + excluded_strings.size() +
         (numbers ? numbers->size() : 0) + limits.excluded.size() + limits.divisors.size() +
         limits.non_divisors.size() + patterns.size() +
         first_items.size() * (1 + other_items.size()) + names.size() + other_items.size() +
         (1 + required.size()) * (1 + members.size() + values.size() / 8);
}

Conjunction Node::Parts() const {
  Conjunction parts = any.value_or(Conjunction());
  Append(parts, all);
  Append(parts, implied);
  return parts;
}

void Merge(Facts& facts, const Facts& other, Patterns& patterns, Budget& budget) {
  facts.types &= other.types;
  facts.intended |= other.intended;
  if ((facts.types & kString) != 0 && !MergeStrings(facts, other, patterns))
    facts.types &= ~kString;
  if ((facts.types & kNumber) != 0 && !MergeNumbers(facts, other, budget)) facts.types &= ~kNumber;
  if ((facts.types & kArray) != 0 && !MergeArrays(facts, other)) facts.types &= ~kArray;
  if ((facts.types & kObject) != 0 && !MergeObjects(facts, other, patterns))
    facts.types &= ~kObject;
  budget.Spend(4 + facts.size() + other.size());
}

std::vector<std::string_view> NamesOf(const Facts& facts) {
  std::vector<std::string_view> names;
  for (const Members* members : facts.members) Append(names, members->names);
  Append(names, facts.required);
  std::set<std::string_view> seen;
  std::erase_if(names, [&](std::string_view name) { return !seen.insert(name).second; });
  return names;
}

Conjunction MemberSchemas(const Facts& facts, std::string_view name, Patterns& patterns,
                          Certainty certainty) {
  const auto holds = [&](PatternId pattern) {
    return certainty == Certainty::kSure ? patterns.Matches(pattern, name)
                                         : !patterns.Matches(~pattern, name);
  };
  Conjunction schemas;
  for (const Members* members : facts.members) {
    const auto listed = members->values.find(name);
    bool is_other = listed == members->values.end();
    if (!is_other) schemas.push_back(listed->second);
    for (const auto& [pattern, value] : members->patterns) {
      if (holds(pattern)) schemas.push_back(value);
      is_other = is_other && holds(~pattern);
    }
    if (is_other && members->others) schemas.push_back(*members->others);
  }
  for (const auto& [named, value] : facts.values) {
    if (named == name) schemas.push_back(value);
  }
  return schemas;
}

}  // namespace isofuse::schema
