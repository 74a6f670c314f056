#pragma once

#include <map>
#include <set>
#include <vector>

#include "engine/sampling/schema/facts.h"

namespace isofuse::schema {

// Turns schemas into shapes: plain facts without and, or and not. Whatever has one of the shapes is
// valid. Members and items stay conjunctions, to be solved in their turn.
class Solver {
 public:
  Solver(Logic& logic, Patterns& patterns, Budget& budget)
      : logic_(logic), patterns_(patterns), budget_(budget) {}

  // The same conjunction for all that differ only in references and empty schemas.
  Conjunction Simplified(const Conjunction& schemas);

  const std::vector<Facts>& Shapes(const Conjunction& schemas);

 private:
  // A choice among the options met so far, and what is still to be looked at. That is done in the
  // order of the lists, each from its end.
  struct Branch {
    Facts facts;
    Conjunction asserted;
    std::vector<const std::vector<SchemaId>*> choices;
    Conjunction denied;
    std::set<SchemaId> seen;
  };

  bool IsEmpty(const Conjunction& schemas);
  void Advance(Branch branch, std::vector<Branch>& open, std::vector<Facts>& shapes);
  void Assert(Branch& branch, SchemaId id);
  bool Deny(Branch& branch, std::vector<Branch>& open);
  void AddUnevaluated(Branch& branch, SchemaId id);
  Branch& Fork(const Branch& branch, std::vector<Branch>& open);

  Logic& logic_;
  Patterns& patterns_;
  Budget& budget_;
  std::map<Conjunction, std::vector<Facts>> solved_;
  int depth_ = 0;
};

}  // namespace isofuse::schema
