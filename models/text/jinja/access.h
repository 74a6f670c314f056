#pragma once

#include <string_view>
#include <vector>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// object.name: a method if there is one, else an entry, else undefined.
Result Attribute(const Value& object, std::string_view name);

// object[key]: an entry if there is one, else a method, else undefined.
Result Subscript(const Value& object, const Value& key, Budget& budget);

// object[start:stop:step], where a bound that was left out is none.
Result Slice(const Value& object, const Value& start, const Value& stop, const Value& step,
             Budget& budget);

// What a for statement visits: a list's items, a dict's keys or a string's characters.
absl::StatusOr<std::vector<Value>> Items(const Value& object, Budget& budget);

// A dict's (key, value) tuples.
std::vector<Value> Pairs(const Dict& dict);

}  // namespace isofuse::jinja
