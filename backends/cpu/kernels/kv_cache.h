// A page holds kPageTokens positions of every cache, one head after another, in f16. Within a head,
// values lie position by position and keys column by column. Both products of attention then run
// along rows of memory, with no sum across the lanes of a vector.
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

class KvCache {
 public:
  static absl::StatusOr<KvCache> Create(const Plan& plan, std::byte* arena,
                                        const BackendHooks& hooks);

  // A fixed cache needs no `run`.
  CachedHead Head(ValueId cache, int head, const TokenRun* run) const;
  std::span<std::byte> Page(PageId page) const;

  // Counts `pages` towards used_bytes.
  void Use(std::span<const PageId> pages);
  size_t used_bytes() const;

 private:
  struct Layout {
    std::byte* first_page = nullptr;
    size_t page_stride = 0;
    std::vector<PageId> fixed_pages;
    int head_size = 0;
    bool keys = false;
    Format format = Format::kF16;
  };

  LazyMemory memory_;
  size_t page_bytes_ = 0;
  std::vector<Layout> layouts_;  // By ValueId.
  std::vector<bool> used_;       // By PageId.
};

}  // namespace isofuse::cpu
