// A page holds kPageTokens positions of each cache of its group, one head after another, in f16.
// Within a head, values lie position by position and keys column by column. Both products of
// attention then run along rows of memory, with no sum across the lanes of a vector.
//
// In Q8_0, a head's codes lie in the same order. Its f16 scales follow, by blocks of 32 columns and
// within a block by position.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "backends/cpu/driver/memory.h"
#include "graph/plan/plan.h"
#include "graph/plan/reductions.h"

namespace isofuse::cpu {

inline constexpr int kCacheBlock = 32;

// Attention reads whole vectors, even at the end of the last head.
inline constexpr size_t kOverreadBytes = 64;

// One head of one cache, for one sequence.
struct CachedHead {
  uint16_t* piece(int index) const { return in_first_page + pages[index] * page_stride; }

  // The parts of a Q8_0 piece.
  int8_t* codes(int index) const { return reinterpret_cast<int8_t*>(piece(index)); }
  uint16_t* scales(int index, int column) const {
    return piece(index) + (size / 2 + column / kCacheBlock) * kPageTokens;
  }

  // Where a number or its code lies in its piece.
  int Place(int position, int column) const {
    const int slot = position % kPageTokens;
    return keys ? column * kPageTokens + slot : slot * size + column;
  }

  void Read(int position, std::span<float> head) const;
  void Write(int position, std::span<const float> head) const;

  uint16_t* in_first_page;
  size_t page_stride;
  std::span<const PageId> pages;
  int size;
  bool keys;
  bool quantised;
};

// The state of all sequences, and where the arena has the caches of fixed rows.
class StateMemory {
 public:
  static absl::StatusOr<StateMemory> Create(const Plan& plan, std::byte* arena,
                                            const BackendHooks& hooks);

  // A cache in the arena needs no `run`.
  CachedHead Head(ValueId cache, int head, const TokenRun* run) const;
  std::span<std::byte> Page(int group, PageId page) const;

  // Page `index` of a run's recurrent state, or null if it has none.
  float* Checkpoint(ValueId state, const TokenRun& run, int index) const;
  float* Checkpoint(ValueId state, PageId page) const;

  // Counts `pages` towards used_bytes.
  void Use(int group, std::span<const PageId> pages);
  size_t used_bytes() const;

 private:
  struct Place {
    std::byte* first_page = nullptr;
    size_t page_stride = 0;
  };

  struct Pool {
    LazyMemory memory;
    std::vector<bool> used;  // By PageId.
  };

  const Plan* plan_ = nullptr;
  std::vector<Pool> pools_;    // By group.
  std::vector<Place> places_;  // By ValueId.
  PageTable in_order_;         // For the caches in the arena.
};

}  // namespace isofuse::cpu
