#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/sampling/schema/grammar.h"
#include "engine/sampling/schema/notation.h"
#include "graph/status.h"

namespace isofuse::schema {

// The replies that may be written. Any start of one can be finished. Immutable: copies are cheap,
// and threads may share one.
struct Language {
  std::shared_ptr<const Grammar> grammar;
  RuleId root = 0;
};

// Puts a language together from schemas, patterns, text and tokens. docs/json-schema.md lists the
// keywords and limits.
class LanguageBuilder : public Grammar {
 public:
  // `notations` are by depth, and the last one repeats; without any, the value is JSON. An error
  // lists each place in the schema that is at fault.
  absl::StatusOr<RuleId> Value(std::string_view json_schema,
                               const std::vector<Notation>& notations = {});

  // The texts that match `pattern` as a whole.
  absl::StatusOr<RuleId> Regex(std::string_view pattern);

  // Any text that holds none of `texts`, which are a few short ones, or that starts with none.
  RuleId TextWithout(const std::vector<std::string>& texts, bool only_at_start = false);

  absl::StatusOr<Language> Finish(RuleId root) &&;
};

absl::StatusOr<Language> Compile(std::string_view json_schema);
absl::StatusOr<Language> CompileRegex(std::string_view pattern);

}  // namespace isofuse::schema
