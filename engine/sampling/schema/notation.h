#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/sampling/schema/grammar.h"

namespace isofuse::schema {

// How values are written at one depth. What is not set is as in JSON.
struct Notation {
  std::optional<RuleId> open;  // These three are an object's.
  std::optional<RuleId> close;
  std::optional<RuleId> comma;
  std::optional<RuleId> before_name;  // JSON's: "
  std::optional<RuleId> after_name;   // JSON's: ":
  std::optional<RuleId> after_value;
  std::optional<RuleId> quote;  // At both ends of a string.
  bool padded = true;           // Whether white space may follow `open` and precede `close`.
  // If set, strings and names have no escapes, and hold none of these.
  std::optional<std::vector<std::string>> raw_without;
  std::string true_word = "true";
  std::string false_word = "false";
  std::string null_word = "null";
};

}  // namespace isofuse::schema
