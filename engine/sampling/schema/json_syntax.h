#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/sampling/schema/grammar.h"

namespace isofuse::schema {

// Every integer up to this is exact as a double, which is how most parsers read it.
inline constexpr int64_t kLargestInteger = 999'999'999'999'999;

// Adds the rules for JSON's values to a grammar. White space and digits are limited, since a model
// that is allowed to may write them without end.
class JsonSyntax {
 public:
  struct Property {
    std::string quoted_name;
    RuleId value;
    bool required;
  };

  explicit JsonSyntax(Grammar& grammar);

  RuleId any_value() const { return any_value_; }
  RuleId any_number() const { return any_number_; }

  // Lengths count characters. Bounds are inclusive, and at most kLargestInteger in size.
  RuleId String(int least, int most);
  RuleId Integer(int64_t lowest, int64_t highest);
  RuleId Number(int64_t lowest, int64_t highest);
  RuleId Array(RuleId item, int least, int most);
  // With any names.
  RuleId Map(RuleId value);
  // With these properties alone, in this order.
  RuleId Object(const std::vector<Property>& properties);

 private:
  RuleId Character();
  RuleId Digits(int64_t lowest, int64_t highest);
  RuleId DigitsBetween(std::string_view lowest, std::string_view highest);
  RuleId Magnitude(int64_t lowest, int64_t highest);
  RuleId List(RuleId item, int least, int most);
  RuleId Member(RuleId name, RuleId value);

  Grammar& grammar_;
  RuleId space_;
  RuleId comma_;
  RuleId digit_;
  RuleId fraction_;
  RuleId character_;
  RuleId any_number_;
  RuleId any_value_;
};

}  // namespace isofuse::schema
