// Holds generation to a language, by ruling out each token that would leave it.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/sampling/schema/automaton.h"
#include "engine/sampling/schema/vocabulary.h"

namespace isofuse::schema {

// The progress of one reply.
class Constraint {
 public:
  using State = Automaton::State;

  // `vocabulary` must outlive this.
  Constraint(Language language, const SortedVocabulary& vocabulary);

  // The tokens that may come next. The result lasts until the next call.
  const TokenMask& Allowed() { return Allowed(state_); }

  // For looking ahead. A state lasts until the next call of Advance.
  State state() const { return state_; }
  State After(State start, TokenId token);
  const TokenMask& Allowed(State start);

  // Moves past an allowed token. Returns whether it completes a text that cannot go on.
  bool Advance(TokenId token);

 private:
  // Where one character of an alphabet may lead.
  struct Step {
    std::vector<State> states;
    bool may_fail = false;
  };

  const Step& StepFrom(State state, size_t slice);
  void Follow(State state, ByteRanges ranges, Step& step);
  std::optional<int> AllowedLength(State start, size_t slice);
  void AllowShortTokens(State start);
  size_t WalkText(const TokenTrie& trie, State start);

  template <typename Next>
  size_t Walk(const TokenTrie& trie, State start, Next next);

  Automaton automaton_;
  const SortedVocabulary* vocabulary_;
  State state_ = Automaton::kStart;
  TokenMask mask_;
  std::map<State, TokenMask>
      masks_;  // Of short tokens. Within a string, one serves again and again.
  std::unordered_map<size_t, Step> steps_;
  std::vector<State> path_;
};

}  // namespace isofuse::schema
