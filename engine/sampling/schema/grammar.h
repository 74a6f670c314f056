// A context-free grammar over bytes and tokens.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/sampling/schema/budget.h"

namespace isofuse::schema {

using RuleId = int32_t;

struct Rule {
  enum class Kind : uint8_t {
    kByte,   // Any one of `bytes`.
    kToken,  // The token whose id is `least`.
    kSequence,
    kChoice,
    kRepeat,    // Its one part, from `least` to `most` times.
    kDistinct,  // From `least` to `most` of the other parts, none twice, with the first between
                // them.
    // A state of an automaton that reads from `least` to `most` characters in all. Its parts come
    // in pairs: a character, and the state after it.
    kState,
  };

  // Of kState: whether it can accept in time, once `count` characters have been read.
  bool CanFinish(int count) const {
    return count < least ? finishes_from[count] : distance <= most - count;
  }

  Kind kind = Kind::kChoice;
  bool spells_markers = false;  // Of kByte: a special token may supply it.
  std::bitset<256> bytes;
  std::vector<RuleId> parts;
  int least = 0;
  int most = 0;
  int distance = 0;                 // Of kState: the fewest characters after which it accepts.
  std::vector<bool> finishes_from;  // Of kState, for each count below `least`.
  int carefree = 0;  // Of kState: below this count, every state of its automaton can finish.
};

class Grammar {
 public:
  Grammar();

  const Rule& operator[](RuleId id) const { return rules_[id]; }
  RuleId size() const { return static_cast<RuleId>(rules_.size()); }

  RuleId Add(Rule rule);
  RuleId Range(uint8_t first, uint8_t last);
  RuleId AnyOf(std::string_view bytes);
  RuleId Text(std::string_view text);
  // Like Text, but a special token that is spelled within it may stand for its spelling.
  RuleId Literal(std::string_view text);
  RuleId Token(int32_t token) { return Add({.kind = Rule::Kind::kToken, .least = token}); }
  RuleId OneOf(std::vector<std::string> texts);
  RuleId Sequence(std::vector<RuleId> parts);
  RuleId Choice(std::vector<RuleId> options);
  RuleId Repeat(RuleId part, int least, int most);
  RuleId Optional(RuleId part) { return Repeat(part, 0, 1); }

  // Extends a choice, which is how a rule comes to refer to itself.
  void AddOption(RuleId choice, RuleId option) { rules_[choice].parts.push_back(option); }

  // Drops every way on that could never be finished. False if `root` then matches nothing. Rules
  // before `first` are taken to match something, and left as they are.
  bool Prune(RuleId root, RuleId first);

 private:
  std::vector<Rule> rules_;  // Rule n matches byte n, as does 256 + n for Literal.
};

}  // namespace isofuse::schema
