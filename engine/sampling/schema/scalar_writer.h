#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "engine/sampling/schema/facts.h"
#include "engine/sampling/schema/notation.h"
#include "engine/sampling/schema/spelling.h"

namespace isofuse::schema {

// The pattern that finds any of `texts`, which are valid UTF-8.
std::string PatternOfAny(const std::vector<std::string>& texts);

// Adds to a grammar the rules for strings, numbers and words in one notation.
class ScalarWriter {
 public:
  ScalarWriter(const Notation& notation, Speller& speller, Grammar& grammar, Patterns& patterns,
               Budget& budget);

  // Adds to `options` a rule for each type of scalar that `shape` has.
  void AddOptions(const Facts& shape, std::vector<RuleId>& options);

  // A rule for each value of `shapes`, or nothing if they are not just a few scalars.
  std::optional<std::vector<RuleId>> EachValue(const std::vector<Facts>& shapes);

  // These are without quotes. The second is for those strings of `shape` that are `among` others.
  RuleId Texts(const std::vector<std::string_view>& texts);
  RuleId Texts(const Facts& shape, const Dfa& among);

 private:
  RuleId Quoted(RuleId text) { return grammar_.Sequence({quote_, text, quote_}); }
  RuleId Strings(const Facts& shape);
  RuleId Numbers(const Facts& shape);
  std::vector<std::string> Words(Types types) const;

  const Notation& notation_;
  Speller& speller_;
  Grammar& grammar_;
  Patterns& patterns_;
  Budget& budget_;
  RuleId quote_;
  std::vector<PatternId> spellable_;  // What every text has to match in this notation.
  std::map<std::tuple<std::vector<PatternId>, std::vector<std::string_view>, Count>, RuleId>
      strings_;
  std::map<std::pair<NumberLimits, Types>, RuleId> numbers_;
};

}  // namespace isofuse::schema
