#pragma once

#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "engine/state/page_pool.h"

namespace isofuse {

// What the device remembers of the first tokens of one sequence. It is only ever a cache: whoever
// has the tokens can compute it again, with the same bits.
//
// It cannot be cut or copied at just any position, so callers read length() after each change.
// Here the cuts fall between sealed pages, which are full, may be shared and are never written.
class SequenceState {
 public:
  explicit SequenceState(PagePool& pool) : pool_(pool) {}
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;
  ~SequenceState() { CutBack(0); }

  // The positions that steps submitted so far have computed.
  int length() const { return length_; }

  // Whether it takes up any room.
  bool empty() const { return pages_.empty(); }

  // Forgets every position from `length` on, and maybe some before.
  void CutBack(int length);

  // Takes on as much of `other` as can be shared. This state must be empty.
  void ForkFrom(const SequenceState& other);

  // Makes room for `length` positions in all; false if there is too little.
  bool Reserve(int length);

  // The run that computes `tokens` next, in reserved room. From here on they count as computed.
  TokenRun Extend(std::vector<TokenId> tokens);

  // Declares the sequence's first `tokens` final. What is computed of them is offered to other
  // sequences, and what others have offered is taken. Returns how many positions that gained.
  int Share(std::span<const TokenId> tokens);

  std::span<const PageId> sealed_pages() const { return std::span(pages_).first(sealed_); }

 private:
  PagePool& pool_;
  std::vector<PageId> pages_;
  int sealed_ = 0;
  int length_ = 0;
};

}  // namespace isofuse
