#pragma once

#include <array>
#include <map>
#include <span>
#include <tuple>

#include "backends/contract/step.h"
#include "engine/state/scope.h"
#include "graph/plan/reductions.h"

namespace isofuse {

using PageOfTokens = std::span<const TokenId, kPageTokens>;

// A whole number of pages of tokens from the start of a sequence.
struct Prefix {
  using Key = std::tuple<Prefix*, CacheScope, std::array<TokenId, kPageTokens>>;

  // One page shorter. Null for the empty prefix.
  Prefix* parent() const { return std::get<0>(*key); }

  const Key* key = nullptr;
  PageTable pages;  // By group: its last page, or kNoPage.
  int users = 0;    // Those pages, longer prefixes, and the sequences that end here.
};

// The prefixes that are in use. Tokens are compared exactly, where hashes could collide.
class PrefixTree {
 public:
  explicit PrefixTree(size_t groups) : groups_(groups) {}

  // Null if there is none.
  Prefix* Find(Prefix* parent, const CacheScope& scope, PageOfTokens tokens);

  // Finds or adds it. The caller has to retain it.
  Prefix* Add(Prefix* parent, const CacheScope& scope, PageOfTokens tokens);

  // Both take null, and no memory.
  static void Retain(Prefix* prefix);
  void Release(Prefix* prefix);

 private:
  size_t groups_;
  std::map<Prefix::Key, Prefix> prefixes_;
};

}  // namespace isofuse
