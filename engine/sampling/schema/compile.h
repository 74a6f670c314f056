#pragma once

#include <string_view>

#include "engine/sampling/schema/grammar.h"
#include "graph/status.h"

namespace isofuse::schema {

// JSON texts that are valid under a schema. Any start of one can be finished.
struct Language {
  Grammar grammar;
  RuleId root = 0;
};

// docs/json-schema.md lists the keywords and limits. An error says where in the schema it lies.
absl::StatusOr<Language> Compile(std::string_view json_schema);

}  // namespace isofuse::schema
