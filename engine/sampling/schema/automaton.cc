#include "engine/sampling/schema/automaton.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace isofuse::schema {
namespace {

// An ambiguous, recursive schema doubles its stacks at each level. Any one stack can be finished,
// so dropping the rest narrows the model's choice and keeps the result valid.
constexpr size_t kMaxStacks = 4096;

}  // namespace

Automaton::Automaton(Language language) : grammar_(std::move(language.grammar)) {
  Settle({});
  Settle({Push(kEmpty, language.root)});
}

void Automaton::Forget() {
  for (std::unique_ptr<Row>& row : rows_) row.reset();
}

Automaton::Stack Automaton::Push(Stack below, RuleId rule, int progress) {
  const auto [known, is_new] = stacks_.try_emplace({rule, progress, below}, frames_.size());
  if (is_new) frames_.push_back({rule, progress, below});
  return known->second;
}

// Adds the stacks that follow from `top`, whose rule is not a byte.
void Automaton::Expand(Frame top, std::vector<Stack>& into) {
  const Rule& rule = grammar_[top.rule];
  const auto [id, progress, below] = top;
  if (rule.kind == Rule::Kind::kChoice) {
    for (const RuleId option : rule.parts) into.push_back(Push(below, option));
  } else if (rule.kind == Rule::Kind::kRepeat) {
    if (progress >= rule.least) into.push_back(below);
    if (progress >= rule.most) return;
    // Without a limit there is no need to count on, and so no new state for each repetition.
    const int counted = rule.most == kUnbounded ? std::min(progress + 1, rule.least) : progress + 1;
    into.push_back(Push(Push(below, id, counted), rule.parts[0]));
  } else if (rule.parts.empty()) {
    into.push_back(below);
  } else {
    const bool last = progress + 1 == std::ssize(rule.parts);
    into.push_back(Push(last ? below : Push(below, id, progress + 1), rule.parts[progress]));
  }
}

Automaton::State Automaton::Settle(std::vector<Stack> unsettled) {
  std::vector<Stack> settled;
  absl::flat_hash_set<Stack> seen;
  while (!unsettled.empty() && settled.size() < kMaxStacks) {
    const Stack stack = unsettled.back();
    unsettled.pop_back();
    if (!seen.insert(stack).second) continue;
    if (stack == kEmpty || grammar_[frames_[stack].rule].kind == Rule::Kind::kByte) {
      settled.push_back(stack);
    } else {
      Expand(frames_[stack], unsettled);
    }
  }
  std::sort(settled.begin(), settled.end());
  const auto [known, is_new] = known_states_.try_emplace(std::move(settled), states_.size());
  if (is_new) {
    states_.push_back(&known->first);
    rows_.emplace_back();
  }
  return known->second;
}

// Also settles every other byte that the same stacks take.
Automaton::State Automaton::Discover(State state, uint8_t byte) {
  std::bitset<256> alike;
  alike.set();
  std::vector<Stack> advanced;
  for (const Stack stack : *states_[state]) {
    if (stack == kEmpty) continue;
    const std::bitset<256>& taken = grammar_[frames_[stack].rule].bytes;
    alike &= taken[byte] ? taken : ~taken;
    if (taken[byte]) advanced.push_back(frames_[stack].below);
  }
  const State next = Settle(std::move(advanced));
  if (rows_[state] == nullptr) (rows_[state] = std::make_unique<Row>())->fill(kUnknown);
  for (size_t other = 0; other < alike.size(); ++other) {
    if (alike[other]) (*rows_[state])[other] = next;
  }
  return next;
}

}  // namespace isofuse::schema
