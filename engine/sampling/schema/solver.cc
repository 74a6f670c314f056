#include "engine/sampling/schema/solver.h"

#include <functional>
#include <iterator>
#include <utility>

#include "engine/sampling/schema/denial.h"

namespace isofuse::schema {
namespace {

// How many levels into a value it looks to tell two schemas apart.
constexpr int kMostLevelsAhead = 4;

constexpr Types kKinds[] = {kNull, kTrue, kFalse, kNumber, kString, kArray, kObject};

bool IsOnlyAWrapper(const Node& node) {
  return node.all.size() <= 1 && !node.any && node.implied.empty() &&
         !node.unevaluated_properties && node.facts == Facts();
}

void KeepIntended(Facts& facts) {
  if (facts.intended != 0) facts.types &= facts.intended;
}

}  // namespace

Conjunction Solver::Simplified(const Conjunction& schemas) {
  Conjunction simple;
  for (SchemaId id : schemas) {
    while (id != kAnyValue && id != kNoValue && IsOnlyAWrapper(logic_.nodes[std::max(id, ~id)])) {
      budget_.Spend(1);
      const Conjunction& all = logic_.nodes[std::max(id, ~id)].all;
      const SchemaId inner = all.empty() ? kAnyValue : all[0];
      id = id < 0 ? ~inner : inner;
    }
    if (id == kNoValue) return {kNoValue};
    if (id != kAnyValue) simple.push_back(id);
  }
  budget_.Spend(1 + simple.size());
  SortAndUnique(simple);
  return simple;
}

const std::vector<Facts>& Solver::Shapes(const Conjunction& schemas) {
  Conjunction simple = Simplified(schemas);
  if (const auto known = solved_.find(simple); known != solved_.end()) return known->second;
  std::vector<Facts> shapes;
  std::vector<Branch> open = {{.asserted = {simple.rbegin(), simple.rend()}}};
  while (!open.empty()) {
    Branch branch = std::move(open.back());
    open.pop_back();
    Advance(std::move(branch), open, shapes);
  }
  return solved_.emplace(std::move(simple), std::move(shapes)).first->second;
}

bool Solver::IsEmpty(const Conjunction& schemas) {
  if (depth_ == kMostLevelsAhead) return Simplified(schemas) == Conjunction{kNoValue};
  ++depth_;
  const bool is_empty = Shapes(schemas).empty();
  --depth_;
  return is_empty;
}

Solver::Branch& Solver::Fork(const Branch& branch, std::vector<Branch>& open) {
  budget_.Spend(30 + branch.facts.size() + branch.seen.size() + branch.denied.size());
  return open.emplace_back(branch);
}

// Works on `branch` until it is dead, forks, or is a shape.
void Solver::Advance(Branch branch, std::vector<Branch>& open, std::vector<Facts>& shapes) {
  while (branch.facts.types != 0) {
    if (!branch.asserted.empty()) {
      const SchemaId id = branch.asserted.back();
      branch.asserted.pop_back();
      Assert(branch, id);
    } else if (!branch.choices.empty()) {
      const std::vector<SchemaId>& options = *branch.choices.back();
      branch.choices.pop_back();
      for (const SchemaId option : options) Fork(branch, open).asserted = {option};
      return;
    } else if (branch.denied.empty()) {
      for (const SchemaId id : branch.seen) AddUnevaluated(branch, id);
      KeepIntended(branch.facts);
      if (branch.facts.types != 0) shapes.push_back(std::move(branch.facts));
      return;
    } else if (!Deny(branch, open)) {
      return;
    }
  }
}

void Solver::Assert(Branch& branch, SchemaId id) {
  budget_.Spend(1);
  if (branch.seen.contains(~id)) branch.facts.types = 0;
  if (!branch.seen.insert(id).second) return;
  if (id < 0) return branch.denied.push_back(id);
  const Node& node = logic_.nodes[id];
  Merge(branch.facts, node.facts, patterns_, budget_);
  branch.asserted.insert(branch.asserted.end(), node.implied.rbegin(), node.implied.rend());
  branch.asserted.insert(branch.asserted.end(), node.all.rbegin(), node.all.rend());
  if (node.any) branch.choices.push_back(&*node.any);
}

// Takes on the last denial. Returns whether `branch` goes on; if not, its forks are in `open`.
bool Solver::Deny(Branch& branch, std::vector<Branch>& open) {
  KeepIntended(branch.facts);
  const Types types = branch.facts.types;
  if (std::ranges::none_of(kKinds, [&](Types kind) { return (types & ~kind) == 0; })) {
    for (const Types kind : kKinds) Fork(branch, open).facts.types &= kind;
    return false;
  }
  const auto is_empty = [&](const Conjunction& schemas) { return IsEmpty(schemas); };
  Denier denier(patterns_, budget_, is_empty);
  std::vector<Facts> ways;
  std::vector<Conjunction> detours;  // The ways that take more solving.
  Conjunction parts = {~branch.denied.back()};
  branch.denied.pop_back();
  // It is enough to break any one part.
  for (std::set<SchemaId> met; !parts.empty() && types != 0;) {
    const SchemaId id = parts.back();
    parts.pop_back();
    budget_.Spend(4);
    if (!met.insert(id).second) continue;
    if (id < 0) {
      detours.push_back({~id});
      continue;
    }
    const Node& node = logic_.nodes[id];
    if (denier.AddWays(branch.facts, node.facts, ways)) {
      branch.facts = std::move(ways[0]);
      return true;
    }
    Append(parts, node.all);
    if (node.any)
      std::ranges::transform(*node.any, std::back_inserter(detours.emplace_back()), std::bit_not());
  }
  for (Facts& way : ways) Fork(branch, open).facts = std::move(way);
  for (Conjunction& detour : detours) Fork(branch, open).asserted = std::move(detour);
  return false;
}

// "unevaluatedProperties" is for the members that no schema under the node `id` speaks of.
void Solver::AddUnevaluated(Branch& branch, SchemaId id) {
  if (id < 0 || !logic_.nodes[id].unevaluated_properties) return;
  Members evaluated = {.others = logic_.nodes[id].unevaluated_properties};
  std::set<SchemaId> met;
  for (Conjunction parts = {id}; !parts.empty();) {
    const SchemaId part = parts.back();
    parts.pop_back();
    budget_.Spend(4);
    if (part < 0 || !branch.seen.contains(part) || !met.insert(part).second) continue;
    Append(parts, logic_.nodes[part].Parts());
    for (const Members* members : logic_.nodes[part].facts.members) {
      if (members->of_constant) continue;
      if (members->others) return;
      budget_.Spend(4 * (members->names.size() + members->patterns.size()));
      for (const std::string_view name : members->names) evaluated.List(name, kAnyValue);
      for (const auto& [pattern, value] : members->patterns)
        evaluated.patterns.emplace_back(pattern, kAnyValue);
    }
  }
  Merge(branch.facts, {.members = {&logic_.members.emplace_back(std::move(evaluated))}}, patterns_,
        budget_);
}

}  // namespace isofuse::schema
