#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <vector>

#include "engine/state/prefix_tree.h"

namespace isofuse {

// Who holds each page of one group, and which prefix it is published for. A published page keeps
// its contents after its last holder has gone, for as long as the room is not needed.
//
// A device runs steps in order, so a page may change hands while steps that use it are in flight.
// Once the pool is made, it takes no memory.
class PagePool {
 public:
  // Pages that nobody holds are reused in this order, and then the longest unheld first.
  enum class Worth : uint8_t { kBlank, kPassing, kLasting };

  PagePool(PrefixTree& tree, int group, int pages);

  int held() const { return static_cast<int>(held_.size()); }
  int available() const { return static_cast<int>(pages_.size()) - held(); }

  // Those of the available pages that nobody is likely to miss.
  int expendable() const {
    return available() - static_cast<int>(unheld_[static_cast<size_t>(Worth::kLasting)].size());
  }

  // One must be available.
  PageId Allocate();
  void Retain(PageId page);
  void Release(PageId page);

  // Of a page that is held. It may be published already, and then only gains in worth.
  void Publish(PageId page, Prefix& prefix, Worth worth);

  // No page may be held.
  void UnpublishAll();

 private:
  struct Page {
    int holders = 0;
    std::list<PageId>::iterator place;  // In held_, or in unheld_ by its worth.
    Worth worth = Worth::kBlank;
    Prefix* prefix = nullptr;
  };

  std::list<PageId>& Unheld(Worth worth) { return unheld_[static_cast<size_t>(worth)]; }
  void Unpublish(PageId page);

  PrefixTree& tree_;
  int group_;
  std::vector<Page> pages_;
  std::list<PageId> held_;
  std::array<std::list<PageId>, 3> unheld_;
};

}  // namespace isofuse
