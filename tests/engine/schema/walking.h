// Ways through a language, without a model.
#pragma once

#include <bit>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>

#include "engine/sampling/schema/constraint.h"

namespace isofuse::schema {

inline bool Holds(Automaton& automaton, std::string_view text) {
  Automaton::State state = Automaton::kStart;
  for (const char byte : text) state = automaton.Next(state, byte);
  return automaton.MayEnd(state);
}

// Draws tokens at random, with a push to close what is open.
class Walker {
 public:
  explicit Walker(const SortedVocabulary& vocabulary) : vocabulary_(vocabulary) {
    for (TokenId token = 0; token < vocabulary.size; ++token) {
      const std::string_view bytes = vocabulary.tokenizer.Bytes(token);
      if (bytes.size() != 1) continue;
      bytes_.push_back(token);
      if (std::string_view("\"]},@").find(bytes) != std::string_view::npos)
        closers_.push_back(token);
    }
  }

  // Nothing if it is not finished within `most` tokens. `allowed` is given the constraint.
  template <typename Allowed>
  std::optional<std::string> Walk(const Language& language, int most, Allowed allowed) {
    Constraint constraint(language, vocabulary_);
    std::string text;
    for (int count = 0; count < most; ++count) {
      const TokenId token = Draw(allowed(constraint), /*hurry=*/count > most / 4);
      if (token == vocabulary_.end_tokens[0]) return text;
      text += vocabulary_.tokenizer.Bytes(token);
      if (constraint.Advance(token)) return text;
    }
    return std::nullopt;
  }

 private:
  TokenId Draw(const TokenMask& mask, bool hurry) {
    const uint32_t die = random_() % 8;
    if (die < (hurry ? 7 : 1)) {
      if (Allows(mask, vocabulary_.end_tokens[0])) return vocabulary_.end_tokens[0];
      if (const auto token = AnyOf(closers_, mask)) return *token;
    }
    if (const auto token = die < 4 || hurry ? AnyOf(bytes_, mask) : std::nullopt) return *token;
    const size_t first = random_() % mask.size();
    for (size_t i = 0; i < mask.size(); ++i) {
      const size_t word = (first + i) % mask.size();
      const int turn = static_cast<int>(random_() % 64);
      if (mask[word] != 0)
        return static_cast<TokenId>(64 * word +
                                    (std::countr_zero(std::rotr(mask[word], turn)) + turn) % 64);
    }
    throw std::logic_error("no token is allowed");
  }

  std::optional<TokenId> AnyOf(std::vector<TokenId> tokens, const TokenMask& mask) {
    std::erase_if(tokens, [&](TokenId token) { return !Allows(mask, token); });
    if (tokens.empty()) return std::nullopt;
    return tokens[random_() % tokens.size()];
  }

  const SortedVocabulary& vocabulary_;
  std::vector<TokenId> bytes_;
  std::vector<TokenId> closers_;
  std::mt19937 random_{1};
};

}  // namespace isofuse::schema
