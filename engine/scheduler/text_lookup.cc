#include "engine/scheduler/text_lookup.h"

#include <algorithm>
#include <utility>

namespace isofuse {

std::vector<TokenId> Repetition::Guess(std::span<const TokenId> tokens, int most) {
  while (read_ < std::ssize(tokens)) ReadLast(tokens.first(++read_));

  // One n-gram recurs by chance all the time, and every wrong guess costs a row of a step.
  std::vector<TokenId> guess(std::clamp(matched_ - kGram, 0, most));
  const std::span<const TokenId> period = tokens.subspan(source_);
  for (size_t i = 0; i < guess.size(); ++i) guess[i] = period[i % period.size()];
  return guess;
}

void Repetition::ReadLast(std::span<const TokenId> tokens) {
  if (tokens.size() < kGram) return;
  Gram gram{};
  std::ranges::copy(tokens.last<kGram>(), gram.begin());
  const int earlier = std::exchange(ends_[gram], static_cast<int>(tokens.size()));
  if (matched_ > 0 && tokens[source_] == tokens.back()) {
    ++matched_;
    ++source_;
  } else {
    matched_ = earlier > 0 ? kGram : 0;
    source_ = earlier;
  }
}

void TextLookup::Propose(std::span<Inquiry> inquiries) {
  for (Inquiry& inquiry : inquiries) {
    if (!inquiry.notes) inquiry.notes = std::make_unique<Repetition>();
    inquiry.guesses = static_cast<Repetition&>(*inquiry.notes).Guess(inquiry.tokens, inquiry.count);
  }
}

}  // namespace isofuse
