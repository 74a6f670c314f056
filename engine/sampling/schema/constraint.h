// Holds generation to a language, by ruling out each token that would leave it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/sampling/schema/automaton.h"
#include "engine/sampling/schema/vocabulary.h"

namespace isofuse::schema {

// The progress of one reply.
class Constraint {
 public:
  // `vocabulary` must outlive this.
  Constraint(Language language, const SortedVocabulary& vocabulary);

  // The tokens that may come next. The result lasts until the next call.
  const TokenMask& Allowed();

  // Sets the logits of the other tokens to -infinity.
  void Apply(std::span<float> logits);

  // Moves past an allowed token. Returns whether it completes a text that cannot go on.
  bool Advance(TokenId token);

 private:
  using State = Automaton::State;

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
