#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/sampling/schema/budget.h"
#include "engine/sampling/schema/char_set.h"

namespace isofuse::schema {

// A parsed regular expression.
//
// JSON Schema means ECMAScript's, but validators use their own language's, where \d, \s, \w and the
// dot hold other characters. Hence two sets: what all of them match, and what any does.
struct Regex {
  enum class Kind : uint8_t {
    kCharacter,
    kSequence,
    kChoice,
    kRepeat,
    kStart,
    kEnd,
    kAhead,
    kNotAhead
  };

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts;
  CharSet surely;  // Of kCharacter.
  CharSet possibly;
  int least = 0;  // Of kRepeat.
  int most = 0;
};

// Throws Unenforceable, which names the offset. `pattern` is valid UTF-8.
Regex ParseRegex(std::string_view pattern, Budget& budget);

}  // namespace isofuse::schema
