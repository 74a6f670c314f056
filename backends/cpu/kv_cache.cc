#include "backends/cpu/kv_cache.h"

#include <algorithm>
#include <variant>

#include "backends/cpu/half.h"

namespace isofuse::cpu {
namespace {

// Attention reads whole vectors, even at the end of the last head.
constexpr size_t kOverreadBytes = 64;

struct CacheRoles {
  std::vector<ValueId> keys;
  std::vector<ValueId> values;
};

CacheRoles RolesIn(const Graph& graph) {
  CacheRoles roles;
  const auto note = [&](const auto& op) {
    if constexpr (requires { op.key_cache; }) roles.keys.push_back(op.key_cache);
    if constexpr (requires { op.value_cache; }) roles.values.push_back(op.value_cache);
  };
  for (const Op& op : graph.ops) std::visit(note, op);
  return roles;
}

}  // namespace

void CachedHead::Write(int position, std::span<const float> head) const {
  uint16_t* first = &at(position, 0);
  const size_t stride = keys ? kPageTokens : 1;
  for (size_t column = 0; column < head.size(); ++column) {
    first[column * stride] = ToFiniteHalf(head[column]);
  }
}

absl::StatusOr<KvCache> KvCache::Create(const Plan& plan, const BackendHooks& hooks) {
  KvCache cache;
  cache.page_bytes_ = plan.page_bytes;
  cache.used_.resize(plan.limits.pages);
  cache.layouts_.resize(plan.graph.values.size());
  const CacheRoles roles = RolesIn(plan.graph);
  size_t offset = 0;
  for (const ValueId id : plan.caches) {
    const Value& value = plan.graph[id];
    const bool keys = std::ranges::count(roles.keys, id) > 0;
    if (keys && std::ranges::count(roles.values, id) > 0) {
      return absl::UnimplementedError("cache " + value.name + " is read as both keys and values");
    }
    cache.layouts_[static_cast<size_t>(id)] = {offset, value.shape.head_size, keys};
    offset += sizeof(uint16_t) * kPageTokens * value.shape.columns;
  }
  ASSIGN_OR_RETURN(cache.memory_,
                   LazyMemory::Reserve(plan.limits.pages * plan.page_bytes + kOverreadBytes,
                                       "the KV cache", hooks));
  return cache;
}

CachedHead KvCache::Head(ValueId cache, int head, const TokenRun& run) const {
  const Layout& layout = layouts_[static_cast<size_t>(cache)];
  const int first = head * layout.head_size * kPageTokens;
  return {memory_.at<uint16_t>(layout.offset) + first, page_bytes_ / sizeof(uint16_t), run.pages,
          layout.head_size, layout.keys};
}

std::span<std::byte> KvCache::Page(PageId page) const {
  return {memory_.at(page * page_bytes_), page_bytes_};
}

void KvCache::Use(std::span<const PageId> pages) {
  if (page_bytes_ == 0) return;
  for (const PageId page : pages) used_[page] = true;
}

size_t KvCache::used_bytes() const { return std::ranges::count(used_, true) * page_bytes_; }

}  // namespace isofuse::cpu
