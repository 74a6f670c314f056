// A context-free grammar over bytes.
#pragma once

#include <bitset>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace isofuse::schema {

using RuleId = int32_t;

inline constexpr int kUnbounded = std::numeric_limits<int>::max();

struct Rule {
  enum class Kind : uint8_t { kByte, kSequence, kChoice, kRepeat };

  Kind kind = Kind::kChoice;
  std::bitset<256> bytes;     // Of kByte: it matches any one of these.
  std::vector<RuleId> parts;  // kRepeat has one.
  int least = 0;              // Of kRepeat.
  int most = 0;
};

class Grammar {
 public:
  Grammar();

  const Rule& operator[](RuleId id) const { return rules_[id]; }

  RuleId Range(uint8_t first, uint8_t last);
  RuleId AnyOf(std::string_view bytes);
  RuleId Literal(std::string_view text);
  RuleId OneOf(std::vector<std::string> texts);
  RuleId Sequence(std::vector<RuleId> parts);
  RuleId Choice(std::vector<RuleId> options);
  RuleId Repeat(RuleId part, int least, int most);
  RuleId Optional(RuleId part) { return Repeat(part, 0, 1); }

  // Extends a choice, which is how a rule comes to refer to itself.
  void AddOption(RuleId choice, RuleId option) { rules_[choice].parts.push_back(option); }

  // Drops every way on that could never be finished. False if `root` then matches nothing.
  bool Prune(RuleId root);

 private:
  RuleId Add(Rule rule);

  std::vector<Rule> rules_;  // Rule n matches byte n.
};

}  // namespace isofuse::schema
