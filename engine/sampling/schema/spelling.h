#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "engine/sampling/schema/dfa.h"
#include "engine/sampling/schema/grammar.h"

namespace isofuse::schema {

enum class Escapes { kNone, kJson };

// Adds to a grammar the rules that spell characters as bytes.
class Speller {
 public:
  Speller(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  // The texts of `dfa` that have `length` characters.
  RuleId Texts(const Dfa& dfa, Escapes escapes, Count length = {});

 private:
  RuleId Character(const CharSet& set, Escapes escapes);
  RuleId Utf8(const CharSet& set);
  RuleId Escaped(const CharSet& set);
  RuleId Digits(const CharSet& codes, int count, bool hexadecimal, uint8_t lead = 0);

  Grammar& grammar_;
  Budget& budget_;
  std::map<std::pair<CharSet, Escapes>, RuleId> characters_;
};

// `text` as it stands between the quotes of a JSON string.
std::string JsonEscaped(std::string_view text);

}  // namespace isofuse::schema
