#include "engine/sampling/schema/patterns.h"

#include "engine/sampling/schema/regex.h"

namespace isofuse::schema {

PatternId Patterns::Add(std::string_view pattern, std::string_view apparent) {
  std::pair<std::string, std::string> key(pattern, apparent);
  if (const auto known = ids_.find(key); known != ids_.end()) return known->second;
  const auto id = static_cast<PatternId>(apparent_.size());
  compiled_.emplace(std::vector{id},
                    Matching(ParseRegex(pattern, budget_), Extent::kAnywhere, budget_));
  apparent_.emplace_back(apparent);
  ids_.emplace(std::move(key), id);
  return id;
}

const Dfa& Patterns::Common(const std::vector<PatternId>& ids) {
  if (const auto known = compiled_.find(ids); known != compiled_.end()) return known->second;
  Dfa dfa = Dfa::Everything();
  if (ids.size() == 1) {
    dfa = NotMatching(ParseRegex(apparent_[~ids[0]], budget_), budget_);
  } else {
    for (const PatternId id : ids) dfa = dfa.Intersection(Common({id}), budget_);
  }
  return compiled_.emplace(ids, std::move(dfa)).first->second;
}

bool Patterns::Matches(PatternId id, std::string_view text) {
  budget_.Spend(1 + text.size() / 8);
  return Common({id}).Matches(text);
}

}  // namespace isofuse::schema
