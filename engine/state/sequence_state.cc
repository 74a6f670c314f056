#include "engine/state/sequence_state.h"

#include <algorithm>
#include <utility>

#include "graph/arithmetic.h"

namespace isofuse {
namespace {

using enum StateGroup::Kind;

// A run needs a page for the state at its end, and one for that at its last boundary between pages.
constexpr int kCheckpointsOfARun = 2;

PageOfTokens PageAt(std::span<const TokenId> tokens, size_t index) {
  return tokens.subspan(index * kPageTokens).first<kPageTokens>();
}

}  // namespace

SequenceState::SequenceState(StateStore& store, CacheScope scope)
    : store_(store), scope_(std::move(scope)), tables_(store.groups.size()) {
  spare_checkpoints_.reserve(kCheckpointsOfARun + expected_.size());
}

bool SequenceState::empty() const { return std::ranges::all_of(tables_, &PageTable::empty); }

std::vector<SequenceState::GroupPage> SequenceState::pages() const {
  std::vector<GroupPage> held;
  for (int group = 0; group < groups(); ++group) {
    for (const PageId page : tables_[group]) {
      if (page != kNoPage) held.push_back({group, page});
    }
  }
  return held;
}

// ---- Tables ----

void SequenceState::Hold(int group, int index, PageId page) {
  PagePool& pool = store_.pools[group];
  if (page != kNoPage) pool.Retain(page);
  if (const PageId before = std::exchange(tables_[group][index], page); before != kNoPage) {
    pool.Release(before);
  }
}

void SequenceState::Grow(int pages) {
  for (int group = 0; group < groups(); ++group) {
    PageTable& table = tables_[group];
    if (IsOfTokens(group) && std::ssize(table) < pages) table.resize(pages, kNoPage);
  }
}

void SequenceState::DropFrom(int pages) {
  for (int group = 0; group < groups(); ++group) {
    // Last page first, so that the pool reuses the ends of prefixes before their beginnings.
    for (PageTable& table = tables_[group]; IsOfTokens(group) && std::ssize(table) > pages;
         table.pop_back()) {
      Hold(group, static_cast<int>(table.size()) - 1, kNoPage);
    }
    if (Is(group, kCheckpointed)) PlaceCheckpoints(group, 0, 0);
  }
}

// ---- Going back ----

void SequenceState::FollowTrailTo(int length) {
  const int back = length_ - length;
  if (trail_end_ != length_ || back <= 0 || back > std::ssize(trail_)) return;
  if (length <= sealed_.pages * kPageTokens) return;
  Hold(*store_.TrailGroup(), (length - 1) / kPageTokens, trail_[trail_.size() - back]);
  length_ = length;
}

void SequenceState::DropTrail() {
  for (const PageId page : trail_) store_.pools[*store_.TrailGroup()].Release(page);
  trail_.clear();
}

void SequenceState::CutBack(int length) {
  FollowTrailTo(length);
  DropTrail();
  const bool recurrent = std::ranges::count(store_.groups, kCheckpointed, &StateGroup::kind) > 0;
  if (length < length_ && (recurrent || length < sealed_.pages * kPageTokens)) {
    MoveTo(LastResumable(length / kPageTokens));
  }
  length_ = std::min(length_, length);
  DropFrom(CeilDiv(length_, kPageTokens));
}

void SequenceState::Clear() {
  CutBack(0);
  for (int group = 0; group < groups(); ++group) {
    for (const PageId page : tables_[group]) store_.pools[group].Release(page);
    tables_[group].clear();
  }
  encoded_ = false;
}

void SequenceState::ForkFrom(const SequenceState& other) {
  const Point point = other.LastResumable(other.sealed_.pages);
  Grow(point.pages);
  MoveTo(point);
}

// Full groups are the caller's concern.
bool SequenceState::CanResume(Point point) const {
  for (int group = 0; group < groups(); ++group) {
    if (Is(group, kFull)) continue;
    const int first = store_.groups[group].FirstPageFor(point.pages * kPageTokens);
    for (Point at = point; at.pages > first; at = at.Back()) {
      if (at.prefix->pages[group] == kNoPage) return false;
    }
  }
  return true;
}

SequenceState::Point SequenceState::LastResumable(int pages) const {
  Point point = sealed_;
  while (point.pages > pages || !CanResume(point)) point = point.Back();
  return point;
}

// Leaves alone the pages past `point`. The tables must reach it.
void SequenceState::MoveTo(Point point) {
  for (int group = 0; group < groups(); ++group) {
    const int first = store_.groups[group].FirstPageFor(point.pages * kPageTokens);
    for (Point at = point; IsOfTokens(group) && at.pages > 0; at = at.Back()) {
      Hold(group, at.pages - 1, at.pages > first ? at.prefix->pages[group] : kNoPage);
    }
  }
  PrefixTree::Retain(point.prefix);
  store_.prefixes.Release(std::exchange(sealed_, point).prefix);
  length_ = point.pages * kPageTokens;
}

// ---- Going on ----

void SequenceState::ExpectReturnTo(int position) {
  const int pages = position / kPageTokens;
  if (pages * kPageTokens <= length_ || IsExpected(pages)) return;
  std::shift_right(expected_.begin(), expected_.end(), 1);
  expected_[0] = pages;
}

bool SequenceState::IsExpected(int pages) const { return std::ranges::count(expected_, pages) > 0; }

// The indexes of the pages that Reserve provides. A full cache takes them all at once, so that a
// prompt that has started can finish.
std::pair<int, int> SequenceState::Wanted(int group, int length) const {
  if (!IsOfTokens(group)) return {0, CeilDiv(store_.groups[group].fixed_rows, kPageTokens)};
  if (length <= length_) return {0, 0};
  if (!Is(group, kFull)) length = std::min(length, length_ + store_.step_tokens);
  return {length_ / kPageTokens, CeilDiv(length, kPageTokens)};
}

int SequenceState::Available(int group) const {
  return std::max(store_.pools[group].available() - store_.groups[group].trail_pages, 0);
}

int SequenceState::Lacking(int group, int length) const {
  const PageTable& table = tables_[group];
  int lacking = 0;
  for (auto [index, end] = Wanted(group, length); index < end; ++index) {
    lacking += index >= std::ssize(table) || table[index] == kNoPage ? 1 : 0;
  }
  if (!Is(group, kCheckpointed)) return lacking;
  return std::min(lacking, kCheckpointsOfARun) - static_cast<int>(spare_checkpoints_.size());
}

bool SequenceState::Reserve(int length) {
  for (int group = 0; group < groups(); ++group) {
    if (Lacking(group, length) > Available(group)) return false;
  }
  Grow(CeilDiv(length, kPageTokens));
  for (int group = 0; group < groups(); ++group) {
    PagePool& pool = store_.pools[group];
    PageTable& table = tables_[group];
    const auto [first, end] = Wanted(group, length);
    if (Is(group, kCheckpointed)) {
      const auto on_the_way = [&, first = first, end = end](int pages) {
        return pages > first && pages < end - 1;
      };
      const int wanted =
          Lacking(group, length) + static_cast<int>(std::ranges::count_if(expected_, on_the_way));
      for (int i = std::min(wanted, Available(group)); i > 0; --i) {
        spare_checkpoints_.push_back(pool.Allocate());
      }
      continue;
    }
    table.reserve(end);
    for (int index = first; index < end; ++index) {
      if (index == std::ssize(table)) table.push_back(kNoPage);
      if (table[index] == kNoPage) table[index] = pool.Allocate();
    }
  }
  return true;
}

int SequenceState::ReserveGuesses(int length, int guesses) {
  if (guesses <= 0 || !Reserve(length + guesses)) return 0;
  const std::optional<int> group = store_.TrailGroup();
  if (!group) return guesses;
  DropTrail();
  PagePool& pool = store_.pools[*group];
  guesses = std::min(guesses, pool.available());
  trail_.reserve(guesses);
  while (std::ssize(trail_) < guesses) trail_.push_back(pool.Allocate());
  trail_end_ = length + guesses;
  return guesses;
}

std::optional<std::vector<PageTable>> SequenceState::Lend(int first, int end) {
  if (!Reserve(end)) return std::nullopt;
  for (int group = 0; group < groups(); ++group) {
    if (Is(group, kCheckpointed)) continue;
    const PageTable& table = tables_[group];
    if (std::count(table.begin() + store_.groups[group].FirstPageFor(first),
                   table.begin() + CeilDiv(end, kPageTokens), kNoPage) > 0) {
      return std::nullopt;
    }
  }
  return tables_;
}

// Deals the spare pages to a run over the positions from `first` to `end`, and gives back the rest.
void SequenceState::PlaceCheckpoints(int group, int first, int end) {
  const auto place = [&](int pages) {
    if (end == first || pages <= first / kPageTokens || pages > CeilDiv(end, kPageTokens)) return;
    PageId& page = tables_[group][pages - 1];
    if (page != kNoPage || spare_checkpoints_.empty()) return;
    page = spare_checkpoints_.back();
    spare_checkpoints_.pop_back();
  };
  place(CeilDiv(end, kPageTokens));
  place(end / kPageTokens);
  for (const int pages : expected_) place(pages);
  for (const PageId page : spare_checkpoints_) store_.pools[group].Release(page);
  spare_checkpoints_.clear();
}

TokenRun SequenceState::Extend(std::vector<TokenId> tokens) {
  const int end = length_ + static_cast<int>(tokens.size());
  TokenRun run = {length_, std::move(tokens)};
  for (int group = 0; group < groups(); ++group) {
    if (Is(group, kCheckpointed)) PlaceCheckpoints(group, length_, end);
    const PageTable& table = tables_[group];
    run.pages.emplace_back(
        table.begin(), IsOfTokens(group) ? table.begin() + CeilDiv(end, kPageTokens) : table.end());
  }
  if (end == trail_end_) run.trail = trail_;
  length_ = end;
  return run;
}

TokenRun SequenceState::Encode() {
  TokenRun run = {.pages = tables_};
  encoded_ = true;
  return run;
}

bool SequenceState::Assume(int length) {
  const int pages = length / kPageTokens;
  const auto first = [&](int group) { return store_.groups[group].FirstPageFor(length); };
  for (int group = 0; group < groups(); ++group) {
    if (pages - first(group) > Available(group)) return false;
  }
  Grow(pages);
  for (int group = 0; group < groups(); ++group) {
    for (int index = first(group); index < pages; ++index) {
      tables_[group][index] = store_.pools[group].Allocate();
    }
  }
  length_ = length;
  return true;
}

// ---- Sharing ----

int SequenceState::Share(std::span<const TokenId> tokens) {
  const int computed = length_;
  const int pages = std::min(static_cast<int>(tokens.size()), computed) / kPageTokens;
  if (sealed_.pages < pages) {
    while (sealed_.pages < pages) Seal(PageAt(tokens, sealed_.pages));
    DropWhatIsBehind();
  }
  CatchUp(tokens);
  return length_ - computed;
}

// A page that another sequence has published first takes the place of its own.
void SequenceState::Seal(PageOfTokens tokens) {
  Prefix* prefix = store_.prefixes.Add(sealed_.prefix, scope_, tokens);
  PrefixTree::Retain(prefix);
  const int index = sealed_.pages;
  store_.prefixes.Release(std::exchange(sealed_, {prefix, index + 1}).prefix);
  for (int group = 0; group < groups(); ++group) {
    if (!IsOfTokens(group) || tables_[group][index] == kNoPage) continue;
    if (prefix->pages[group] != kNoPage) Hold(group, index, prefix->pages[group]);
    const bool passing = Is(group, kCheckpointed) && !IsExpected(index + 1);
    store_.pools[group].Publish(tables_[group][index], *prefix,
                                passing ? PagePool::Worth::kPassing : PagePool::Worth::kLasting);
  }
}

void SequenceState::DropWhatIsBehind() {
  for (int group = 0; group < groups(); ++group) {
    int first = store_.groups[group].FirstPageFor(sealed_.pages * kPageTokens);
    while (Is(group, kCheckpointed) && first > 0 && tables_[group][first] == kNoPage) --first;
    for (int index = 0; index < first; ++index) Hold(group, index, kNoPage);
  }
}

// Jumps as far along `tokens` as others have left all that it needs.
void SequenceState::CatchUp(std::span<const TokenId> tokens) {
  const auto is_cached = [&](const Prefix& prefix) {
    for (int group = 0; group < groups(); ++group) {
      if (Is(group, kFull) && IsOfTokens(group) && prefix.pages[group] == kNoPage) return false;
    }
    return true;
  };
  Point point = sealed_;
  while (point.pages < std::ssize(tokens) / kPageTokens) {
    Prefix* next = store_.prefixes.Find(point.prefix, scope_, PageAt(tokens, point.pages));
    if (next == nullptr || !is_cached(*next)) break;
    point = {next, point.pages + 1};
  }
  // Where two sequences part, a third is likely to.
  if (point.pages > sealed_.pages && !CanResume(point)) ExpectReturnTo(point.pages * kPageTokens);
  while (point.pages > sealed_.pages && !CanResume(point)) point = point.Back();
  if (point.pages == sealed_.pages) return;
  Grow(point.pages);
  MoveTo(point);
}

}  // namespace isofuse
