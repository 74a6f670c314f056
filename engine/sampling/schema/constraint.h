// Holds generation to a language, by ruling out each token that would leave it.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/sampling/schema/automaton.h"
#include "models/text/tokenizer.h"

namespace isofuse::schema {

// The tokens that stand for text, in byte order. Each is stored as what it adds to the start that
// it shares with the one before, so a walk over all of them matches a common prefix once.
struct SortedVocabulary {
  struct Entry {
    TokenId token;
    uint32_t rest;  // Where its bytes past `shared` begin in `rests`.
    uint16_t shared;
    uint16_t length;
  };

  // Leaves out the end tokens `ends`, and ids from `size` on.
  SortedVocabulary(Tokenizer source, int size, std::vector<TokenId> ends);

  Tokenizer tokenizer;
  std::vector<TokenId> end_tokens;
  std::vector<Entry> entries;
  std::string rests;
  size_t longest = 0;
};

// The progress of one reply.
class Constraint {
 public:
  // `vocabulary` must outlive this.
  Constraint(Language language, const SortedVocabulary& vocabulary);

  // Sets the logits of the tokens that may not come next to -infinity.
  void Apply(std::span<float> logits);

  // Moves past a token that Apply left. Returns whether it completes a text that cannot go on.
  bool Advance(TokenId token);

 private:
  using Mask = std::vector<uint8_t>;  // For each token, whether it may come next.

  Mask MakeMask(size_t tokens);

  Automaton automaton_;
  const SortedVocabulary* vocabulary_;
  Automaton::State state_ = Automaton::kStart;
  std::map<Automaton::State, Mask> masks_;  // Within a string, every token finds the same one.
};

}  // namespace isofuse::schema
