// What sequences keep between steps, sorted by how long it is needed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "graph/plan/reductions.h"

namespace isofuse {

// The most that run in one step, given the cache for them.
inline constexpr int kMostSequences = 256;

// The most that one step may ask for.
struct Limits {
  int tokens = 0;
  int outputs = 0;
  int pages = 0;  // Of kPageTokens positions, for all sequences together. Groups follow from it.
};

// Values whose pages come and go together. Each group has its own pool of pages, its own table in
// a step and its own part of a snapshot. Page i of a sequence is for the positions from
// i * kPageTokens.
struct StateGroup {
  enum class Kind : uint8_t {
    kFull,          // A cache of every position.
    kWindowed,      // A cache of the last `window` positions.
    kCheckpointed,  // A page is the recurrent state after the last of its positions so far.
  };

  // The first page that a run from `position` reads. Tables need none before it.
  int FirstPageFor(int position) const {
    const int reach = kind == Kind::kWindowed ? window - 1 : kind == Kind::kFull ? position : 1;
    return std::max(position - reach, 0) / kPageTokens;
  }

  Kind kind = Kind::kFull;
  int window = 0;
  int fixed_rows = 0;   // If not 0, it is a full cache of that many rows, and not of tokens.
  int pages = 0;        // In its pool.
  int trail_pages = 0;  // Those of them that are set aside for TokenRun::trail.
  size_t page_bytes = 0;
  std::vector<ValueId> values;  // A page holds one page of each, in this order.
};

// The guesses of draft heads that a step checks, unless it is asked for another number.
inline constexpr int kUsualHeadGuesses = 3;

// What one value takes of a page.
size_t PageBytes(const Shape& state);

// Groups the `state` of a graph, and gives each pool room for any one sequence and a step of it.
std::vector<StateGroup> GroupState(const Graph& graph, const std::vector<ValueId>& state,
                                   const Limits& limits);

}  // namespace isofuse
