#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/sampling/schema/dfa.h"

namespace isofuse::schema {

// Stands for the texts that match a pattern. Its complement, ~id, stands for those that do not.
// Texts about which validators differ are in neither.
using PatternId = int;

// Compiles each of a schema's patterns once.
class Patterns {
 public:
  explicit Patterns(Budget& budget) : budget_(budget) {}

  // Throws Unenforceable. `apparent` is the pattern whose misses are the complement.
  PatternId Add(std::string_view pattern, std::string_view apparent);
  PatternId Add(std::string_view pattern) { return Add(pattern, pattern); }

  // The texts that are in all of `ids`, which are sorted.
  const Dfa& Common(const std::vector<PatternId>& ids);

  bool Matches(PatternId id, std::string_view text);

 private:
  Budget& budget_;
  std::map<std::pair<std::string, std::string>, PatternId> ids_;
  std::vector<std::string> apparent_;
  std::map<std::vector<PatternId>, Dfa> compiled_;
};

}  // namespace isofuse::schema
