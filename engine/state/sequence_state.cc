#include "engine/state/sequence_state.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/arithmetic.h"
#include "graph/plan/reductions.h"

namespace isofuse {

void SequenceState::CutBack(int length) {
  length_ = std::min(length_, length);
  if (length_ < sealed_ * kPageTokens) {
    sealed_ = length_ / kPageTokens;
    length_ = sealed_ * kPageTokens;
  }
  // Last page first, so that the pool reuses the ends of prefixes before their beginnings.
  while (std::ssize(pages_) > CeilDiv(length_, kPageTokens)) {
    pool_.Release(pages_.back());
    pages_.pop_back();
  }
}

void SequenceState::ForkFrom(const SequenceState& other) {
  pages_.assign(other.sealed_pages().begin(), other.sealed_pages().end());
  for (const PageId page : pages_) pool_.Retain(page);
  sealed_ = other.sealed_;
  length_ = sealed_ * kPageTokens;
}

bool SequenceState::Reserve(int length) {
  const int needed = CeilDiv(length, kPageTokens);
  if (needed - std::ssize(pages_) > pool_.available()) return false;
  while (std::ssize(pages_) < needed) pages_.push_back(pool_.Allocate());
  return true;
}

TokenRun SequenceState::Extend(std::vector<TokenId> tokens) {
  const int first = length_;
  length_ += static_cast<int>(tokens.size());
  return {
      first, std::move(tokens), {pages_.begin(), pages_.begin() + CeilDiv(length_, kPageTokens)}};
}

int SequenceState::Share(std::span<const TokenId> tokens) {
  const int computed = length_;
  for (; sealed_ < std::ssize(tokens) / kPageTokens; ++sealed_) {
    const int end = (sealed_ + 1) * kPageTokens;
    const std::span<const TokenId> own = tokens.subspan(end - kPageTokens, kPageTokens);
    const auto previous = sealed_ > 0 ? std::optional(pages_[sealed_ - 1]) : std::nullopt;
    if (const std::optional<PageId> twin = pool_.Find(previous, own)) {
      pool_.Retain(*twin);
      if (sealed_ < std::ssize(pages_)) {
        pool_.Release(std::exchange(pages_[sealed_], *twin));
      } else {
        pages_.push_back(*twin);
      }
      length_ = std::max(length_, end);
    } else if (end <= length_) {
      pool_.Publish(previous, own, pages_[sealed_]);
    } else {
      break;
    }
  }
  return length_ - computed;
}

}  // namespace isofuse
