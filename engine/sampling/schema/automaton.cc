#include "engine/sampling/schema/automaton.h"

#include <algorithm>
#include <utility>

namespace isofuse::schema {
namespace {

// An ambiguous, recursive schema doubles its stacks at each level. Any one stack can be finished,
// so dropping the rest narrows the model's choice and keeps the result valid. The limit leaves room
// for all the choices that a grammar lists.
size_t MaxStacks(const Grammar& grammar) { return 4096 + grammar.size() / 2; }

}  // namespace

Automaton::Automaton(Language language) : grammar_(std::move(language.grammar)) {
  Settle({});
  Settle({Push(kEmpty, language.root)});
}

Automaton::Automaton(const Automaton& other, State state) : grammar_(other.grammar_) {
  // A frame is newer than the one below it.
  std::vector<bool> needed(other.frames_.size());
  for (Stack stack : *other.states_[state]) {
    for (; stack != kEmpty && !needed[stack]; stack = other.frames_[stack].below)
      needed[stack] = true;
  }
  std::vector<Stack> copies(needed.size());
  const auto copy_of = [&](Stack stack) { return stack == kEmpty ? kEmpty : copies[stack]; };
  for (size_t i = 0; i < needed.size(); ++i) {
    const Frame& frame = other.frames_[i];
    if (needed[i]) copies[i] = Push(copy_of(frame.below), frame.rule, frame.progress);
  }
  std::vector<Stack> start = *other.states_[state];
  std::ranges::transform(start, start.begin(), copy_of);
  Settle({});
  Settle(std::move(start));
}

Automaton::Stack Automaton::Push(Stack below, RuleId rule, int progress) {
  const auto [known, is_new] = stacks_.try_emplace({rule, progress, below}, frames_.size());
  if (is_new) frames_.push_back({rule, progress, below});
  return known->second;
}

void Automaton::ExpandState(Frame top, std::vector<Stack>& into) {
  const Rule& rule = (*grammar_)[top.rule];
  if (rule.distance == 0 && top.progress >= rule.least) into.push_back(top.below);
  const int counted =
      rule.most == kUnbounded ? std::min(top.progress + 1, rule.least) : top.progress + 1;
  for (size_t i = 0; i < rule.parts.size(); i += 2) {
    const RuleId next = rule.parts[i + 1];
    if ((*grammar_)[next].CanFinish(counted))
      into.push_back(Push(Push(top.below, next, counted), rule.parts[i]));
  }
}

// Each part that was taken leaves a frame, whose progress is the part's index. A frame without
// progress is about to take another.
void Automaton::ExpandDistinct(Stack stack, std::vector<Stack>& into) {
  const Frame top = frames_[stack];
  const Rule& rule = RuleOf(stack);
  std::vector<bool> taken(rule.parts.size());
  int count = 0;
  Stack outer = top.progress == 0 ? top.below : stack;
  for (; outer != kEmpty && frames_[outer].rule == top.rule; outer = frames_[outer].below) {
    taken[frames_[outer].progress] = true;
    ++count;
  }
  if (top.progress > 0) {
    if (count >= rule.least) into.push_back(outer);
    if (count < rule.most) into.push_back(Push(Push(stack, top.rule), rule.parts[0]));
    return;
  }
  for (int part = 1; part < std::ssize(rule.parts); ++part) {
    if (!taken[part]) into.push_back(Push(Push(top.below, top.rule, part), rule.parts[part]));
  }
}

// Adds the stacks that follow from one whose rule is neither a byte nor a token.
void Automaton::Expand(Stack stack, std::vector<Stack>& into) {
  const Rule& rule = RuleOf(stack);
  const auto [id, progress, below, visit] = frames_[stack];
  if (rule.kind == Rule::Kind::kState) return ExpandState(frames_[stack], into);
  if (rule.kind == Rule::Kind::kDistinct) return ExpandDistinct(stack, into);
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
  bool may_end = false;
  ++visits_;
  while (!unsettled.empty() && settled.size() < MaxStacks(*grammar_)) {
    const Stack stack = unsettled.back();
    unsettled.pop_back();
    may_end |= stack == kEmpty;
    if (stack == kEmpty || std::exchange(frames_[stack].visit, visits_) == visits_) continue;
    if (RuleOf(stack).kind <= Rule::Kind::kToken) {
      settled.push_back(stack);
    } else {
      Expand(stack, unsettled);
    }
  }
  if (may_end) settled.push_back(kEmpty);
  std::sort(settled.begin(), settled.end());
  const auto [known, is_new] = known_states_.try_emplace(std::move(settled), states_.size());
  if (is_new) {
    states_.push_back(&known->first);
    rows_.emplace_back();
    stacks_in_states_ += known->first.size();
  }
  return known->second;
}

// Moves on the stacks whose top rule it `takes`.
template <typename Takes>
Automaton::State Automaton::Advance(State state, Takes takes) {
  std::vector<Stack> advanced;
  for (const Stack stack : *states_[state]) {
    if (stack != kEmpty && takes(RuleOf(stack))) advanced.push_back(frames_[stack].below);
  }
  return advanced.empty() ? kDead : Settle(std::move(advanced));
}

// Also settles every other byte that the same stacks take.
Automaton::State Automaton::Discover(State state, uint8_t byte) {
  std::bitset<256> alike;
  alike.set();
  const State next = Advance(state, [&](const Rule& rule) {
    alike &= rule.bytes[byte] ? rule.bytes : ~rule.bytes;
    return rule.bytes[byte];
  });
  if (rows_[state] == nullptr) (rows_[state] = std::make_unique<Row>())->fill(kUnknown);
  Row& row = *rows_[state];
  for (size_t other = 0, left = alike.count(); left > 0; ++other) {
    if (!alike[other]) continue;
    row[other] = next;
    --left;
  }
  return next;
}

Automaton::State Automaton::NextInMarker(State state, uint8_t byte) {
  return Advance(state, [&](const Rule& rule) { return rule.spells_markers && rule.bytes[byte]; });
}

std::vector<int32_t> Automaton::ExpectedTokens(State state) const {
  std::vector<int32_t> tokens;
  for (const Stack stack : *states_[state]) {
    if (stack != kEmpty && RuleOf(stack).kind == Rule::Kind::kToken)
      tokens.push_back(RuleOf(stack).least);
  }
  return tokens;
}

Automaton::State Automaton::AfterToken(State state, int32_t token) {
  return Advance(state, [&](const Rule& rule) {
    return rule.kind == Rule::Kind::kToken && rule.least == token;
  });
}

// Looks at up to `levels` frames.
Automaton::Stack Automaton::Recounted(Stack stack, int characters, int levels) {
  if (stack == kEmpty || levels == 0) return stack;
  const Rule& rule = RuleOf(stack);
  const auto [id, progress, below, visit] = frames_[stack];
  if (rule.kind != Rule::Kind::kState) {
    const Stack recounted = Recounted(below, characters, levels - 1);
    return recounted == below ? stack : Push(recounted, id, progress);
  }
  const bool is_short = progress < rule.least;
  const int limit = is_short ? std::min(rule.least, rule.carefree) : rule.carefree;
  return progress + characters < limit ? Push(below, id, is_short ? 0 : rule.least) : stack;
}

Automaton::State Automaton::Alike(State state, int characters) {
  constexpr int kFramesOfACharacter = 6;
  std::vector<Stack> stacks = *states_[state];
  for (Stack& stack : stacks) stack = Recounted(stack, characters, kFramesOfACharacter);
  return stacks == *states_[state] ? state : Settle(std::move(stacks));
}

Automaton::State Automaton::Either(State a, State b) {
  if (a == kDead || b == kDead) return std::max(a, b);
  std::vector<Stack> both = *states_[a];
  both.insert(both.end(), states_[b]->begin(), states_[b]->end());
  return Settle(std::move(both));
}

}  // namespace isofuse::schema
