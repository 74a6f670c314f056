#include "engine/sampling/reasoning_budget.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace isofuse {

ReasoningBudget::ReasoningBudget(int budget, std::vector<TokenId> close,
                                 std::shared_ptr<const ReplyFormat> format, Tokenizer tokenizer)
    : left_(budget),
      close_(std::move(close)),
      format_(std::move(format)),
      tokenizer_(std::move(tokenizer)),
      parser_(*format_) {}

void ReasoningBudget::Narrow(Adjustment& adjustment) const {
  const TokenId next = close_[closed_];
  if (!Closing() || !adjustment.Allows(next)) return;
  const auto edit = std::ranges::find(adjustment.edits, next, &LogitEdit::token);
  if (edit != adjustment.edits.end() && (*edit)(0) == -std::numeric_limits<float>::infinity())
    return;
  adjustment.edits.clear();
  adjustment.allowed.assign(next / 64 + 1, 0);
  adjustment.allowed.back() = uint64_t{1} << next % 64;
}

void ReasoningBudget::Advance(TokenId token) {
  closed_ = token == close_[closed_] ? (closed_ + 1) % close_.size() : 0;
  if (parser_.section() == Section::kReasoning) --left_;
  parser_.Skip(tokenizer_.Bytes(token));
}

}  // namespace isofuse
