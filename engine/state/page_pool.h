#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "backends/contract/step.h"

namespace isofuse {

// Who holds each page of the KV cache, and which tokens the published ones stand for. A published
// page keeps its contents after its last holder has gone, for as long as the room is not needed.
//
// A device runs steps in order, so a page may change hands while steps that use it are in flight.
class PagePool {
 public:
  // Without `share_prefixes`, Find finds nothing.
  PagePool(int pages, bool share_prefixes);

  int available() const { return static_cast<int>(unheld_.size()); }
  int held() const { return static_cast<int>(held_.size()); }

  // Takes a page, of which one must be available: a blank one, or else the longest unheld.
  PageId Allocate();
  void Retain(PageId page);
  void Release(PageId page);

  // The page published for `tokens` after the published page `previous`, or at the start.
  std::optional<PageId> Find(std::optional<PageId> previous, std::span<const TokenId> tokens) const;
  void Publish(std::optional<PageId> previous, std::span<const TokenId> tokens, PageId page);

 private:
  // The serial number of the page before, and a page's own tokens. That names a whole prefix
  // exactly, where a hash of the prefix could collide.
  using Key = std::pair<uint64_t, std::vector<TokenId>>;

  struct Page {
    int holders = 0;
    std::list<PageId>::iterator place;  // In held_ or unheld_.
    std::optional<Key> key;             // If it is published.
    uint64_t serial = 0;                // Never used twice, unlike the page itself.
  };

  Key KeyOf(std::optional<PageId> previous, std::span<const TokenId> tokens) const;

  bool share_prefixes_;
  std::vector<Page> pages_;
  std::list<PageId> held_;
  std::list<PageId> unheld_;  // In the order in which to allocate them.
  absl::flat_hash_map<Key, PageId> published_;
  uint64_t last_serial_ = 0;
};

}  // namespace isofuse
