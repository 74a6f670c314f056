#include "engine/state/page_pool.h"

#include <algorithm>
#include <utility>

namespace isofuse {

PagePool::PagePool(PrefixTree& tree, int group, int pages)
    : tree_(tree), group_(group), pages_(pages) {
  std::list<PageId>& blank = Unheld(Worth::kBlank);
  for (PageId page = 0; page < pages; ++page) pages_[page].place = blank.insert(blank.end(), page);
}

PageId PagePool::Allocate() {
  const PageId page = std::ranges::find_if_not(unheld_, &std::list<PageId>::empty)->front();
  Retain(page);
  Unpublish(page);
  return page;
}

void PagePool::Retain(PageId page) {
  Page& own = pages_[page];
  if (own.holders++ == 0) held_.splice(held_.end(), Unheld(own.worth), own.place);
}

void PagePool::Release(PageId page) {
  Page& own = pages_[page];
  if (--own.holders > 0) return;
  // Among blank pages, those that have been touched come first.
  std::list<PageId>& unheld = Unheld(own.worth);
  unheld.splice(own.worth == Worth::kBlank ? unheld.begin() : unheld.end(), held_, own.place);
}

void PagePool::Publish(PageId page, Prefix& prefix, Worth worth) {
  Page& own = pages_[page];
  own.worth = std::max(own.worth, worth);
  if (std::exchange(own.prefix, &prefix) != nullptr) return;
  prefix.pages[group_] = page;
  PrefixTree::Retain(&prefix);
}

void PagePool::UnpublishAll() {
  for (PageId page = 0; page < std::ssize(pages_); ++page) {
    if (pages_[page].prefix == nullptr) continue;
    Retain(page);
    Unpublish(page);
    Release(page);
  }
}

void PagePool::Unpublish(PageId page) {
  pages_[page].worth = Worth::kBlank;
  Prefix* prefix = std::exchange(pages_[page].prefix, nullptr);
  if (prefix == nullptr) return;
  prefix->pages[group_] = kNoPage;
  tree_.Release(prefix);
}

}  // namespace isofuse
