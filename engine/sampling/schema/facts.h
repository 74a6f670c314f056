// A schema as logic: facts about a value, joined by and, or and not.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/sampling/schema/document.h"
#include "engine/sampling/schema/numbers.h"
#include "engine/sampling/schema/patterns.h"

namespace isofuse::schema {

// The index of a Node. Its complement, ~id, stands for the values that are invalid under it.
using SchemaId = int;

inline constexpr SchemaId kAnyValue = 0;
inline constexpr SchemaId kNoValue = ~kAnyValue;

// Schemas that all hold of one value.
using Conjunction = std::vector<SchemaId>;

using Types = uint8_t;

inline constexpr Types kNull = 1, kTrue = 2, kFalse = 4, kWhole = 8, kFractional = 16, kString = 32,
                       kArray = 64, kObject = 128;
inline constexpr Types kNumber = kWhole | kFractional;
inline constexpr Types kAllTypes = 255;

// What one schema says of an object's members.
struct Members {
  void List(std::string_view name, SchemaId value) {
    if (values.emplace(name, value).second) names.push_back(name);
  }

  std::vector<std::string_view> names;  // In the schema's order.
  std::map<std::string_view, SchemaId> values;
  std::vector<std::pair<PatternId, SchemaId>> patterns;
  std::optional<SchemaId> others;
  bool of_constant = false;  // "const" and "enum" do not count as evaluating a member.
};

// Each is about values of its own type, and holds of all others. Texts point into the Document.
struct Facts {
  bool operator==(const Facts&) const = default;

  // The schemas of the item at `index`.
  const Conjunction& Item(size_t index) const {
    return index < first_items.size() ? first_items[index] : other_items;
  }

  // What it costs to copy.
  size_t size() const;

  Types types = kAllTypes;
  Types intended = 0;  // The types that the schema names, or else has keywords for.

  std::optional<std::vector<std::string_view>> strings;  // Sorted.
  std::vector<std::string_view> excluded_strings;
  std::vector<PatternId> patterns;  // Sorted.
  Count length;

  std::optional<std::vector<Number>> numbers;  // Sorted.
  NumberLimits limits;

  std::vector<Conjunction> first_items;
  Conjunction other_items;
  Count items;
  const Json* unique = nullptr;  // The keyword that asks for it.

  std::vector<const Members*> members;
  std::vector<std::pair<std::string_view, SchemaId>>
      values;  // Of members that need not be written.
  std::vector<std::string_view> required;
  Conjunction names;
  Count properties;
  const Json* fewest_properties = nullptr;  // The keyword that set properties.least.
};

struct Node {
  // The other schemas that are applied to the same value.
  Conjunction Parts() const;

  Facts facts;
  Conjunction all;
  std::optional<std::vector<SchemaId>> any;
  // These narrow what is written, but to break them is not to break the node.
  Conjunction implied;
  std::optional<SchemaId> unevaluated_properties;
};

// A whole schema.
struct Logic {
  std::deque<Node> nodes = std::deque<Node>(1);
  std::deque<Members> members;
  SchemaId root = kAnyValue;
};

// Makes `facts` say `other` too. Types of which there is then plainly no value are left out.
void Merge(Facts& facts, const Facts& other, Patterns& patterns, Budget& budget);

// The members that an object is said to have or may have by name, in the order for writing.
std::vector<std::string_view> NamesOf(const Facts& facts);

enum class Certainty { kPossible, kSure };

// The schemas that some validator, or each one, applies to the member `name`.
Conjunction MemberSchemas(const Facts& facts, std::string_view name, Patterns& patterns,
                          Certainty certainty = Certainty::kPossible);

template <typename T>
void SortAndUnique(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

template <typename T>
void Append(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace isofuse::schema
