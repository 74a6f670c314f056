#include "engine/sampling/schema/constraint.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "models/text/tokenizer_spec.h"

namespace isofuse::schema {
namespace {

constexpr size_t kMaxMasks = 32;
constexpr size_t kMaxAutomatonBytes = size_t{8} << 20;
constexpr size_t kNodesWorthKeeping = 1000;
constexpr size_t kMaxStatesAtOneLength = 16;

}  // namespace

Constraint::Constraint(Language language, const SortedVocabulary& vocabulary)
    : automaton_(std::move(language)), vocabulary_(&vocabulary), path_(kMaxTokenBytes + 1) {}

void Constraint::Follow(State state, ByteRanges ranges, Step& step) {
  if (ranges.empty()) return step.states.push_back(state);
  State last = -1;
  for (int byte = static_cast<uint8_t>(ranges[0]); byte <= static_cast<uint8_t>(ranges[1]);
       ++byte) {
    const State next = automaton_.Next(state, byte);
    if (std::exchange(last, next) == next) continue;
    step.may_fail |= next == Automaton::kDead;
    if (step.may_fail && !step.states.empty()) return;
    if (next != Automaton::kDead) Follow(next, ranges.substr(2), step);
  }
}

// If some characters fail and others do not, the states are not complete.
const Constraint::Step& Constraint::StepFrom(State state, size_t slice) {
  const auto [known, is_new] = steps_.try_emplace(state * vocabulary_->slices.size() + slice);
  Step& step = known->second;
  if (!is_new) return step;
  for (const ByteRanges ranges : vocabulary_->slices[slice].alphabet) Follow(state, ranges, step);
  return step;
}

// How many characters a token of the slice may have, if nothing else about it matters.
std::optional<int> Constraint::AllowedLength(State start, size_t slice) {
  std::vector<State> reached = {start};
  std::vector<State> next;
  for (int length = 0; length < kShortToken; ++length) {
    bool may_fail = false;
    next.clear();
    for (const State state : reached) {
      const Step& step = StepFrom(state, slice);
      may_fail |= step.may_fail;
      next.insert(next.end(), step.states.begin(), step.states.end());
    }
    if (may_fail) return next.empty() ? std::optional(length) : std::nullopt;
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (next.size() > kMaxStatesAtOneLength) return std::nullopt;
    if (next == reached) break;
    reached.swap(next);
  }
  return kShortToken;
}

// Allows each token of `trie` that leads somewhere. Returns how many nodes it tried.
template <typename Next>
size_t Constraint::Walk(const TokenTrie& trie, State start, Next next) {
  const std::span<const TokenTrie::Node> nodes = trie.nodes();
  State* const path = path_.data();
  path[0] = start;
  size_t tried = 0;
  for (size_t i = 0; i < nodes.size(); ++tried) {
    const TokenTrie::Node& node = nodes[i];
    const State state = next(path[node.depth], node.byte);
    if (state == Automaton::kDead) {
      i = node.end;
      continue;
    }
    path[node.depth + 1] = state;
    if (node.token >= 0) Allow(mask_, node.token);
    ++i;
  }
  return tried;
}

size_t Constraint::WalkText(const TokenTrie& trie, State start) {
  return Walk(trie, start, [&](State state, uint8_t byte) { return automaton_.Next(state, byte); });
}

void Constraint::AllowShortTokens(State start) {
  if (const auto known = masks_.find(start); known != masks_.end()) {
    mask_ = known->second;
    return;
  }
  mask_.assign((vocabulary_->size + 63) / 64, 0);
  size_t tried = WalkText(vocabulary_->other_short, start);
  for (size_t i = 0; i < vocabulary_->slices.size(); ++i) {
    const Slice& slice = vocabulary_->slices[i];
    const std::optional<int> length = AllowedLength(start, i);
    if (!length) tried += WalkText(slice.trie, start);
    if (length > 0)
      std::ranges::transform(mask_, slice.up_to[*length], mask_.begin(), std::bit_or());
  }
  if (tried < kNodesWorthKeeping) return;
  if (masks_.size() == kMaxMasks) masks_.clear();
  masks_.emplace(start, mask_);
}

const TokenMask& Constraint::Allowed(State start) {
  AllowShortTokens(automaton_.Alike(start, kShortToken));
  WalkText(vocabulary_->other_long, start);
  Walk(vocabulary_->markers, start,
       [&](State state, uint8_t byte) { return automaton_.NextInMarker(state, byte); });
  for (const TokenId token : automaton_.ExpectedTokens(start)) {
    if (token >= 0 && token < vocabulary_->size) Allow(mask_, token);
  }
  if (automaton_.MayEnd(start)) {
    for (const TokenId token : vocabulary_->end_tokens) Allow(mask_, token);
  }
  return mask_;
}

Constraint::State Constraint::After(State start, TokenId token) {
  if (std::ranges::count(vocabulary_->end_tokens, token) > 0) return start;
  const std::string_view bytes = vocabulary_->tokenizer.Bytes(token);
  const bool is_marker = vocabulary_->tokenizer.IsSpecial(token);
  State spelled = bytes.empty() ? Automaton::kDead : start;
  for (const char byte : bytes)
    spelled = is_marker ? automaton_.NextInMarker(spelled, byte) : automaton_.Next(spelled, byte);
  return automaton_.Either(spelled, automaton_.AfterToken(start, token));
}

bool Constraint::Advance(TokenId token) {
  if (std::ranges::count(vocabulary_->end_tokens, token) > 0) return false;
  state_ = After(state_, token);
  if (automaton_.memory() > kMaxAutomatonBytes && state_ != Automaton::kDead) {
    automaton_ = Automaton(automaton_, state_);
    state_ = Automaton::kStart;
    masks_.clear();
    steps_.clear();
  }
  return automaton_.MustEnd(state_);
}

}  // namespace isofuse::schema
