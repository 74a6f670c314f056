#pragma once

#include "engine/sampling/schema/dfa.h"
#include "engine/sampling/schema/regex_syntax.h"

namespace isofuse::schema {

enum class Extent { kWholeText, kAnywhere };

// The texts in which `regex` matches, however it is read.
Dfa Matching(const Regex& regex, Extent extent, Budget& budget);

// The texts in which it matches nowhere, however it is read.
Dfa NotMatching(const Regex& regex, Budget& budget);

}  // namespace isofuse::schema
