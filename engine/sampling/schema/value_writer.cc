#include "engine/sampling/schema/value_writer.h"

namespace isofuse::schema {
namespace {

// A model that may write white space without end is apt to.
constexpr int kMostIndentation = 32;

int LessBy(int most, size_t taken) {
  return most == kUnbounded ? most : most - static_cast<int>(taken);
}

bool AllowsOthers(const Members* members) { return members->others && members->others != kNoValue; }

// For a name that is in no list, and matches just the patterns `matched`.
Conjunction OtherMemberSchemas(const Facts& shape, const std::vector<PatternId>& matched) {
  Conjunction schemas;
  for (const Members* members : shape.members) {
    const size_t before = schemas.size();
    for (const auto& [pattern, schema] : members->patterns) {
      if (std::ranges::binary_search(matched, pattern)) schemas.push_back(schema);
    }
    if (schemas.size() == before && members->others) schemas.push_back(*members->others);
  }
  return schemas;
}

}  // namespace

ValueWriter::ValueWriter(std::span<const Notation> notations, Document& document, Logic& logic,
                         Patterns& patterns, Grammar& grammar, Budget& budget)
    : document_(document),
      patterns_(patterns),
      grammar_(grammar),
      budget_(budget),
      solver_(logic, patterns, budget),
      speller_(grammar, budget) {
  Grammar& g = grammar_;
  space_ = g.Optional(g.Choice({' ', g.Sequence({'\n', g.Repeat(' ', 0, kMostIndentation)})}));
  comma_ = g.Sequence({',', space_});
  const RuleId colon = g.Sequence({'"', ':', g.Optional(' ')});
  const RuleId nothing = g.Sequence({});
  for (const Notation& notation : notations) {
    scalars_.emplace_back(notation, speller_, grammar, patterns, budget);
    punctuation_.push_back({notation.open.value_or('{'), notation.close.value_or('}'),
                            notation.comma.value_or(comma_), notation.padded ? space_ : nothing,
                            notation.before_name.value_or('"'), notation.after_name.value_or(colon),
                            notation.after_value.value_or(nothing)});
  }
}

// Inner values wait their turn, which is also how a rule comes to refer to itself.
RuleId ValueWriter::Write(SchemaId schema) {
  const RuleId root = Value({schema}, 0);
  while (!unwritten_.empty()) {
    const auto& [key, choice] = *unwritten_.back();
    const auto& [schemas, depth] = key;
    unwritten_.pop_back();
    std::vector<RuleId> options;
    for (const Facts& shape : solver_.Shapes(schemas)) {
      scalars_[depth].AddOptions(shape, options);
      if ((shape.types & kArray) != 0) options.push_back(Array(shape, depth));
      if ((shape.types & kObject) != 0) options.push_back(Object(shape, depth));
    }
    for (const RuleId option : options) grammar_.AddOption(choice, option);
  }
  return root;
}

RuleId ValueWriter::Value(const Conjunction& schemas, int depth) {
  const auto [known, is_new] = values_.try_emplace({solver_.Simplified(schemas), depth});
  if (is_new) {
    budget_.Spend(50);
    known->second = grammar_.Choice({});
    unwritten_.emplace_back(known);
  }
  return known->second;
}

RuleId ValueWriter::Array(const Facts& shape, int depth) {
  Grammar& g = grammar_;
  const bool distinct = shape.unique != nullptr && shape.items.most > 1;
  const RuleId items = distinct ? DistinctItems(shape, Deeper(depth)) : Items(shape, Deeper(depth));
  const RuleId inside = g.Sequence({space_, items, space_});
  return g.Sequence({'[', shape.items.least == 0 ? g.Optional(inside) : inside, ']'});
}

// At least one.
RuleId ValueWriter::Items(const Facts& shape, int depth) {
  Grammar& g = grammar_;
  const auto [least, most] = shape.items;
  if (most == 0) return g.Choice({});
  const int first = std::clamp(static_cast<int>(shape.first_items.size()), 1, most);
  budget_.Spend(10 * first);
  RuleId rest = g.Repeat(g.Sequence({comma_, Value(shape.other_items, depth)}),
                         std::max(least - first, 0), LessBy(most, first));
  for (int i = first - 1; i > 0; --i) {
    rest = g.Sequence({comma_, Value(shape.Item(i), depth), rest});
    if (i >= least) rest = g.Optional(rest);
  }
  return g.Sequence({Value(shape.Item(0), depth), rest});
}

RuleId ValueWriter::DistinctItems(const Facts& shape, int depth) {
  auto values = shape.first_items.empty()
                    ? scalars_[depth].EachValue(solver_.Shapes(shape.other_items))
                    : std::nullopt;
  if (!values) {
    document_.ReportUnsupported(*shape.unique,
                                "it is supported only for items from a list of choices");
    return Items(shape, depth);
  }
  const int least = std::max(shape.items.least, 1);
  const int most = std::min<int>(shape.items.most, values->size());
  if (least > most) return grammar_.Choice({});
  values->insert(values->begin(), comma_);
  return grammar_.Add(
      {.kind = Rule::Kind::kDistinct, .parts = *std::move(values), .least = least, .most = most});
}

RuleId ValueWriter::MemberFrom(RuleId name, const Conjunction& schemas, int depth) {
  const Punctuation& marks = punctuation_[depth];
  return grammar_.Sequence(
      {name, marks.after_name, Value(schemas, Deeper(depth)), marks.after_value});
}

std::vector<ValueWriter::Member> ValueWriter::NamedMembers(const Facts& shape, int depth) {
  std::vector<Member> members;
  for (const std::string_view name : NamesOf(shape)) {
    budget_.Spend(shape.members.size() + shape.values.size());
    const auto allows_name = [&](Facts names) {
      Merge(names, {.types = kString, .strings = {{name}}}, patterns_, budget_);
      return names.types != 0;
    };
    const bool is_allowed = std::ranges::any_of(solver_.Shapes(shape.names), allows_name);
    const RuleId text = is_allowed ? scalars_[depth].Texts({name}) : grammar_.Choice({});
    members.push_back({MemberFrom(text, MemberSchemas(shape, name, patterns_), depth),
                       std::ranges::binary_search(shape.required, name)});
  }
  return members;
}

std::vector<ValueWriter::NameClass> ValueWriter::ClassesOfOtherNames(const Facts& shape) {
  std::vector<std::string_view> taken = NamesOf(shape);
  for (const auto& [name, schema] : shape.values) taken.push_back(name);
  std::vector<PatternId> patterns;
  for (const Members* members : shape.members) {
    for (const auto& [pattern, schema] : members->patterns) patterns.push_back(pattern);
  }
  SortAndUnique(patterns);
  std::vector<NameClass> classes = {{Dfa::OneOf(taken, budget_).Complement(budget_)}};
  for (const PatternId pattern : patterns) {
    std::vector<NameClass> finer;
    for (const auto& [names, matched] : classes) {
      finer.push_back({names.Intersection(patterns_.Common({~pattern}), budget_), matched});
      finer.push_back({names.Intersection(patterns_.Common({pattern}), budget_), matched});
      finer.back().matched.push_back(pattern);
    }
    std::erase_if(finer, [](const NameClass& each) { return each.names.empty(); });
    classes = std::move(finer);
  }
  return classes;
}

// A member that has no name in the schema. An object that names any gets only those others that
// the schema speaks of.
std::optional<RuleId> ValueWriter::OtherMember(const Facts& shape, int depth) {
  const bool has_patterns = std::ranges::any_of(
      shape.members, [](const Members* each) { return !each->patterns.empty(); });
  const size_t named = NamesOf(shape).size();
  const bool takes_any = std::ranges::any_of(shape.members, AllowsOthers) ||
                         (!has_patterns && named < std::max(shape.properties.least, 1));
  if (!takes_any && !has_patterns) return std::nullopt;
  std::vector<RuleId> options;
  for (const auto& [names, matched] : ClassesOfOtherNames(shape)) {
    const Conjunction schemas = OtherMemberSchemas(shape, matched);
    if ((matched.empty() && !takes_any) || std::ranges::count(schemas, kNoValue) > 0) continue;
    for (const Facts& name : solver_.Shapes(shape.names)) {
      if ((name.types & kString) != 0)
        options.push_back(MemberFrom(scalars_[depth].Texts(name, names), schemas, depth));
    }
  }
  if (options.empty()) return std::nullopt;
  // Nothing keeps two such names apart, so together they count as one.
  if (shape.properties.least > named + 1 && shape.fewest_properties != nullptr) {
    document_.ReportUnsupported(
        *shape.fewest_properties,
        "counting members that have no name in the schema is not supported");
  }
  return grammar_.Choice(std::move(options));
}

// All that follows the opening bracket. Built from the end, for each count of members before.
RuleId ValueWriter::MemberList(const std::vector<Member>& named, std::optional<RuleId> other,
                               Count count, const Punctuation& marks) {
  Grammar& g = grammar_;
  const int size = static_cast<int>(named.size());
  if (count.least <= std::ranges::count(named, true, &Member::required)) count.least = 0;
  if (count.most >= size && !other) count.most = kUnbounded;
  const int top = std::min(count.most == kUnbounded ? count.least : count.most, size);
  budget_.Spend(size_t{10} * (size + 1) * (top + 1));
  const RuleId never = g.Choice({});
  const RuleId end = g.Sequence({marks.space, marks.close});
  std::vector<RuleId> next(top + 1, never);  // From a member's name on.
  for (int before = 0; other && before <= top && before < count.most; ++before) {
    const RuleId more = g.Repeat(g.Sequence({marks.comma, marks.before_name, *other}), 0,
                                 LessBy(count.most, before + 1));
    if (before + 1 >= count.least) next[before] = g.Sequence({*other, more, end});
  }
  bool may_end = true;
  for (int i = size - 1; i >= 0; --i) {
    for (int before = 0; before <= top; ++before) {
      const int after = std::min(before + 1, top);
      const RuleId more = g.Sequence({marks.comma, marks.before_name, next[after]});
      const RuleId rest = may_end && after >= count.least ? g.Choice({more, end}) : more;
      const RuleId with = before < count.most ? g.Sequence({named[i].rule, rest}) : never;
      next[before] = named[i].required ? with : g.Choice({with, next[before]});
    }
    may_end &= !named[i].required;
  }
  return g.Choice({g.Sequence({marks.space, marks.before_name, next[0]}),
                   may_end && count.least == 0 ? marks.close : never});
}

RuleId ValueWriter::Object(const Facts& shape, int depth) {
  const std::vector<Member> named = NamedMembers(shape, depth);
  const Punctuation& marks = punctuation_[depth];
  return grammar_.Sequence(
      {marks.open, MemberList(named, OtherMember(shape, depth), shape.properties, marks)});
}

}  // namespace isofuse::schema
