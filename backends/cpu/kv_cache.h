// A page holds kPageTokens positions of every cache, one head after another, in f16. Within a head,
// values lie position by position and keys column by column. Both products of attention then run
// along rows of memory, with no sum across the lanes of a vector.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/memory.h"
#include "backends/step.h"
#include "graph/plan/plan.h"
#include "graph/plan/reductions.h"

namespace isofuse::cpu {

// One head of one cache, for one sequence.
struct CachedHead {
  uint16_t* piece(int index) const { return in_first_page + pages[index] * page_stride; }

  uint16_t& at(int position, int column) const {
    const int slot = position % kPageTokens;
    return piece(position / kPageTokens)[keys ? column * kPageTokens + slot : slot * size + column];
  }

  void Write(int position, std::span<const float> head) const;

  uint16_t* in_first_page;
  size_t page_stride;
  std::span<const PageId> pages;
  int size;
  bool keys;
};

class KvCache {
 public:
  static absl::StatusOr<KvCache> Create(const Plan& plan, const BackendHooks& hooks);

  CachedHead Head(ValueId cache, int head, const TokenRun& run) const;
  std::span<std::byte> Page(PageId page) const;

  // Counts `pages` towards used_bytes.
  void Use(std::span<const PageId> pages);
  size_t used_bytes() const;

 private:
  struct Layout {
    size_t offset = 0;  // In a page.
    int head_size = 0;
    bool keys = false;
  };

  LazyMemory memory_;
  size_t page_bytes_ = 0;
  std::vector<Layout> layouts_;  // By ValueId.
  std::vector<bool> used_;       // By PageId.
};

}  // namespace isofuse::cpu
