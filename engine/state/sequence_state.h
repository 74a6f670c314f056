#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "engine/state/scope.h"
#include "engine/state/state_store.h"

namespace isofuse {

// What the device remembers of the first tokens of one sequence. It is only ever a cache: whoever
// has the tokens can compute it again, with the same bits.
//
// Its first pages are sealed: their tokens are final, so they may be shared and are never written
// again. Of those, it holds only the ones that it needs in order to go on. It can therefore not be
// cut or copied at just any position, and callers read length() after each change.
class SequenceState {
 public:
  struct GroupPage {
    int group;
    PageId page;
  };

  SequenceState(StateStore& store, CacheScope scope);
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;
  ~SequenceState() { Clear(); }

  const CacheScope& scope() const { return scope_; }

  // The positions that steps submitted so far have computed.
  int length() const { return length_; }

  // Whether such a step has written its caches of fixed rows.
  bool encoded() const { return encoded_; }

  // Whether it takes up no room.
  bool empty() const;

  // Forgets every position from `length` on, and maybe some before. These two take no memory.
  void CutBack(int length);
  void Clear();

  // Takes on as much of `other` as can be shared. This state must be empty.
  void ForkFrom(const SequenceState& other);

  // Asks for a checkpoint just before `position`, if the state has yet to get there.
  void ExpectReturnTo(int position);

  // Makes room for the next step on the way to `length` positions; false if there is too little.
  bool Reserve(int length);

  // Likewise for a next step that ends with up to `guesses` after `length` positions. Returns how
  // many have room. If the store keeps trails, CutBack then takes back no more than the wrong ones.
  int ReserveGuesses(int length, int guesses);

  // For draft heads: its pages for a run over the positions from `first` to `end`, which counts for
  // nothing. Nothing if it lacks some and cannot get them.
  std::optional<std::vector<PageTable>> Lend(int first, int end);

  // The run that computes `tokens` next, in reserved room. From here on they count as computed.
  TokenRun Extend(std::vector<TokenId> tokens);

  // Likewise the run that writes its caches of fixed rows.
  TokenRun Encode();

  // Declares the sequence's first `tokens` final. What is computed of them is offered to other
  // sequences, and what others have offered is taken. Returns how many positions that gained.
  int Share(std::span<const TokenId> tokens);

  // For an empty state: takes the pages that it needs in order to go on from `length`, a whole
  // number of pages, for the caller to fill. False if there is too little room.
  bool Assume(int length);

  // All that it holds, in order.
  std::vector<GroupPage> pages() const;

 private:
  // A prefix of so many pages.
  struct Point {
    Point Back() const { return {prefix->parent(), pages - 1}; }

    Prefix* prefix = nullptr;
    int pages = 0;
  };

  int groups() const { return static_cast<int>(tables_.size()); }
  bool IsOfTokens(int group) const { return store_.groups[group].fixed_rows == 0; }
  bool Is(int group, StateGroup::Kind kind) const { return store_.groups[group].kind == kind; }
  bool IsExpected(int pages) const;

  void Hold(int group, int index, PageId page);
  void Grow(int pages);
  void DropFrom(int pages);
  std::pair<int, int> Wanted(int group, int length) const;
  int Available(int group) const;
  int Lacking(int group, int length) const;
  void PlaceCheckpoints(int group, int first, int end);

  void FollowTrailTo(int length);
  void DropTrail();
  bool CanResume(Point point) const;
  Point LastResumable(int pages) const;
  void MoveTo(Point point);
  void Seal(PageOfTokens tokens);
  void DropWhatIsBehind();
  void CatchUp(std::span<const TokenId> tokens);

  StateStore& store_;
  const CacheScope scope_;
  std::vector<PageTable> tables_;  // By group. kNoPage where it holds none.
  PageTable spare_checkpoints_;    // Reserved, until Extend knows where a run ends.
  PageTable trail_;                // Of the run that ends at trail_end_.
  int trail_end_ = 0;
  std::array<int, 4> expected_{};  // In pages: the latest places given to ExpectReturnTo.
  Point sealed_;
  int length_ = 0;
  bool encoded_ = false;
};

}  // namespace isofuse
