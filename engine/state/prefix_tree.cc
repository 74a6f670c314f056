#include "engine/state/prefix_tree.h"

#include <algorithm>

namespace isofuse {
namespace {

Prefix::Key KeyOf(Prefix* parent, const CacheScope& scope, PageOfTokens tokens) {
  Prefix::Key key = {parent, scope, {}};
  std::ranges::copy(tokens, std::get<2>(key).begin());
  return key;
}

}  // namespace

Prefix* PrefixTree::Find(Prefix* parent, const CacheScope& scope, PageOfTokens tokens) {
  const auto found = prefixes_.find(KeyOf(parent, scope, tokens));
  return found == prefixes_.end() ? nullptr : &found->second;
}

Prefix* PrefixTree::Add(Prefix* parent, const CacheScope& scope, PageOfTokens tokens) {
  const auto [entry, is_new] = prefixes_.try_emplace(KeyOf(parent, scope, tokens),
                                                     Prefix{.pages = PageTable(groups_, kNoPage)});
  if (is_new) {
    entry->second.key = &entry->first;
    Retain(parent);
  }
  return &entry->second;
}

void PrefixTree::Retain(Prefix* prefix) {
  if (prefix != nullptr) ++prefix->users;
}

void PrefixTree::Release(Prefix* prefix) {
  while (prefix != nullptr && --prefix->users == 0) {
    const auto entry = prefixes_.find(*prefix->key);
    prefix = prefix->parent();
    prefixes_.erase(entry);
  }
}

}  // namespace isofuse
