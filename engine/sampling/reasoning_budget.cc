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

void ReasoningBudget::Apply(std::span<float> logits) const {
  constexpr float kBanned = -std::numeric_limits<float>::infinity();
  const size_t next = close_[closed_];
  if (!Closing() || next >= logits.size() || logits[next] == kBanned) return;
  std::ranges::fill(logits, kBanned);
  logits[next] = 0;
}

void ReasoningBudget::Advance(TokenId token) {
  closed_ = token == close_[closed_] ? (closed_ + 1) % close_.size() : 0;
  if (parser_.section() == Section::kReasoning) --left_;
  parser_.Skip(tokenizer_.Bytes(token));
}

}  // namespace isofuse
