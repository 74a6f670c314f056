#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "engine/sampling/schema/scalar_writer.h"
#include "engine/sampling/schema/solver.h"

namespace isofuse::schema {

// Adds to a grammar the rules for the values that are valid under schemas.
class ValueWriter {
 public:
  // `notations` are by depth, and the last one repeats.
  ValueWriter(std::span<const Notation> notations, Document& document, Logic& logic,
              Patterns& patterns, Grammar& grammar, Budget& budget);

  RuleId Write(SchemaId schema);

 private:
  struct Punctuation {
    RuleId open, close, comma, space, before_name, after_name, after_value;
  };

  struct Member {
    RuleId rule;  // From its name on.
    bool required;
  };

  // Names that the same schemas apply to.
  struct NameClass {
    Dfa names;
    std::vector<PatternId> matched;
  };

  int Deeper(int depth) const { return std::min<int>(depth + 1, scalars_.size() - 1); }
  RuleId Value(const Conjunction& schemas, int depth);
  RuleId Array(const Facts& shape, int depth);
  RuleId Items(const Facts& shape, int depth);
  RuleId DistinctItems(const Facts& shape, int depth);
  RuleId Object(const Facts& shape, int depth);
  RuleId MemberFrom(RuleId name, const Conjunction& schemas, int depth);
  std::vector<Member> NamedMembers(const Facts& shape, int depth);
  std::optional<RuleId> OtherMember(const Facts& shape, int depth);
  std::vector<NameClass> ClassesOfOtherNames(const Facts& shape);
  RuleId MemberList(const std::vector<Member>& named, std::optional<RuleId> other, Count count,
                    const Punctuation& marks);

  Document& document_;
  Patterns& patterns_;
  Grammar& grammar_;
  Budget& budget_;
  Solver solver_;
  Speller speller_;
  RuleId space_;
  RuleId comma_;
  std::vector<ScalarWriter> scalars_;  // By depth, like the next.
  std::vector<Punctuation> punctuation_;
  std::map<std::pair<Conjunction, int>, RuleId> values_;  // By schemas and depth.
  std::vector<decltype(values_)::const_iterator> unwritten_;
};

}  // namespace isofuse::schema
