#pragma once

#include <span>
#include <vector>

#include "backends/contract/adjustment.h"
#include "isofuse/generation.h"
#include "models/sampling_defaults.h"

namespace isofuse {

// What one reply's options and its model's rules do to logits, in the order of transformers.
class Penalties {
 public:
  // The options have their defaults filled in.
  static bool AreNeeded(const GenerateOptions& options, const LogitRules& rules);

  // `rules` must outlive this.
  Penalties(const GenerateOptions& options, const LogitRules& rules, std::vector<TokenId> prompt,
            std::vector<TokenId> end_tokens, int vocabulary);

  // Fills in the empty `edits` for the next token.
  void Edit(std::vector<LogitEdit>& edits) const;

  // Adds a token to the reply, and takes the last back.
  void Push(TokenId token);
  void Pop();

 private:
  struct Known {
    TokenId token = 0;
    int in_window = 0;  // Of the repetition penalty.
    int generated = 0;
    float bias = 0;
  };

  size_t Window() const;
  void CountLast(int change);
  void Ban(std::vector<LogitEdit>& edits) const;
  bool EndsWith(std::span<const TokenId> tokens) const;

  const LogitRules* rules_;
  float repetition_;
  float presence_;
  float frequency_;
  int vocabulary_;
  std::vector<TokenId> end_tokens_;
  std::vector<TokenId> tokens_;  // The prompt and the reply.
  int generated_ = 0;
  std::vector<Known> known_;  // In order of their tokens.
};

}  // namespace isofuse
