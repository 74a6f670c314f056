#include "engine/state/page_pool.h"

namespace isofuse {

PagePool::PagePool(int pages, bool share_prefixes)
    : share_prefixes_(share_prefixes), pages_(pages) {
  for (PageId page = 0; page < pages; ++page) {
    pages_[page].place = unheld_.insert(unheld_.end(), page);
  }
}

PageId PagePool::Allocate() {
  const PageId page = unheld_.front();
  if (const std::optional<Key> key = std::exchange(pages_[page].key, std::nullopt)) {
    published_.erase(*key);
  }
  Retain(page);
  return page;
}

void PagePool::Retain(PageId page) {
  if (pages_[page].holders++ == 0) held_.splice(held_.end(), unheld_, pages_[page].place);
}

void PagePool::Release(PageId page) {
  if (--pages_[page].holders > 0) return;
  unheld_.splice(pages_[page].key ? unheld_.end() : unheld_.begin(), held_, pages_[page].place);
}

std::optional<PageId> PagePool::Find(std::optional<PageId> previous,
                                     std::span<const TokenId> tokens) const {
  const auto found = published_.find(KeyOf(previous, tokens));
  if (found == published_.end()) return std::nullopt;
  return found->second;
}

void PagePool::Publish(std::optional<PageId> previous, std::span<const TokenId> tokens,
                       PageId page) {
  if (!share_prefixes_) return;
  Key key = KeyOf(previous, tokens);
  published_.emplace(key, page);
  pages_[page].key = std::move(key);
  pages_[page].serial = ++last_serial_;
}

PagePool::Key PagePool::KeyOf(std::optional<PageId> previous,
                              std::span<const TokenId> tokens) const {
  return {previous ? pages_[*previous].serial : 0, {tokens.begin(), tokens.end()}};
}

}  // namespace isofuse
