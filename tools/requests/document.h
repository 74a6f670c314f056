// The JSON that users write. These functions throw Failure.
#pragma once

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "isofuse/text_codec.h"

namespace isofuse::tools {

// Templates print the keys of tools and calls in the order in which they were written.
using Document = nlohmann::ordered_json;

Document ParseDocument(std::string_view json);

// Refuses the field `name` unless it `holds`.
void Require(bool holds, const std::string& name, const char* expectation);

// The member of that name; null if there is none, or `value` is no object.
const Document& Member(const Document& value, const char* name);

// Each Read sets `target` from the value of the field `name`.
template <typename T>
void Read(const Document& value, const std::string& name, T& target) {
  if constexpr (std::is_same_v<T, bool>) {
    Require(value.is_boolean(), name, "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    // Data frames write 3 as 3.0 in a column that has gaps.
    const double number = value.is_number() ? value.get<double>() : -1;
    const bool whole = value.is_number_unsigned() ||
                       (number >= 0 && number < 0x1p53 && number == std::floor(number));
    Require(whole && std::in_range<T>(value.get<uint64_t>()), name,
            "a whole number, not negative and not too large");
  } else if constexpr (std::is_floating_point_v<T>) {
    Require(value.is_number(), name, "a number");
  } else {
    Require(value.is_string(), name, "a string");
  }
  target = value.get<T>();
}

template <typename T>
void Read(const Document& value, const std::string& name, std::optional<T>& target) {
  Read(value, name, target.emplace());
}

// One item may stand for an array of one.
template <typename T>
void Read(const Document& value, const std::string& name, std::vector<T>& target) {
  target.clear();
  if (!value.is_array()) return Read(value, name, target.emplace_back());
  for (const Document& item : value) Read(item, name, target.emplace_back());
}

void Read(const Document& value, const std::string& name, std::map<TokenId, float>& biases);

// One field of an object, for a chain such as `field.Is("a", a) || field.Is("b", b)`.
struct Field {
  // Reads the value if the field has that name.
  bool Is(std::string_view known, auto& target) const {
    if (name == known) Read(value, name, target);
    return name == known;
  }

  const std::string& name;
  const Document& value;
};

}  // namespace isofuse::tools
