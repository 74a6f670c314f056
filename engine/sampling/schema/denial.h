#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/sampling/schema/facts.h"

namespace isofuse::schema {

// Finds ways to make values invalid under a schema. Not every invalid value is reached: none is
// made to repeat an item, for instance.
class Denier {
 public:
  // `is_empty` may say no where it cannot tell.
  Denier(Patterns& patterns, Budget& budget, absl::FunctionRef<bool(Conjunction)> is_empty)
      : patterns_(patterns), budget_(budget), is_empty_(is_empty) {}

  // Adds to `ways` what `shape`, which is of one type, becomes for each way to break `denied`.
  // If all that would be written for it breaks them anyway, that is left as the only way, and the
  // result is true.
  bool AddWays(const Facts& shape, const Facts& denied, std::vector<Facts>& ways);

 private:
  struct Breach {
    Facts facts;
    bool is_free = false;  // It rules out nothing that would be written.
  };
  using Breaches = std::vector<Breach>;

  void BreakArray(const Facts& shape, const Facts& denied, Breaches& breaches);
  void BreakObject(const Facts& shape, const Facts& denied, Breaches& breaches);
  bool Excludes(Conjunction schemas, SchemaId other);

  Patterns& patterns_;
  Budget& budget_;
  absl::FunctionRef<bool(Conjunction)> is_empty_;
};

}  // namespace isofuse::schema
