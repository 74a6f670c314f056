#pragma once

#include <memory>
#include <vector>

#include "backends/contract/adjustment.h"
#include "engine/text/replies/reply_parser.h"
#include "models/text/tokenizer.h"

namespace isofuse {

// Follows a reply, and closes its reasoning once that has had its tokens.
class ReasoningBudget {
 public:
  // `close` is the tokens of the marker that does so.
  ReasoningBudget(int budget, std::vector<TokenId> close, std::shared_ptr<const ReplyFormat> format,
                  Tokenizer tokenizer);

  // Once the budget is spent, bans all but the marker's next token, unless that is banned itself.
  void Narrow(Adjustment& adjustment) const;
  void Advance(TokenId token);

 private:
  bool Closing() const { return left_ <= 0 && parser_.section() == Section::kReasoning; }

  int left_;
  std::vector<TokenId> close_;
  size_t closed_ = 0;  // How much of `close_` is written.
  std::shared_ptr<const ReplyFormat> format_;
  Tokenizer tokenizer_;
  ReplyParser parser_;
};

}  // namespace isofuse
