#include "backends/cpu/kernels/kv_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <variant>

#include "backends/cpu/driver/half.h"

namespace isofuse::cpu {
namespace {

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

void CachedHead::Read(int position, std::span<float> head) const {
  const HalfTable& halves = Halves();
  const int index = position / kPageTokens;
  for (int column = 0; column < size; ++column) {
    const int place = Place(position, column);
    head[column] = quantised ? halves[scales(index, column)[position % kPageTokens]] *
                                   static_cast<float>(codes(index)[place])
                             : halves[piece(index)[place]];
  }
}

void CachedHead::Write(int position, std::span<const float> head) const {
  const int index = position / kPageTokens;
  if (!quantised) {
    for (int column = 0; column < size; ++column)
      piece(index)[Place(position, column)] = ToFiniteHalf(head[column]);
    return;
  }
  for (int first = 0; first < size; first += kCacheBlock) {
    float peak = 0;
    for (const float x : head.subspan(first, kCacheBlock)) peak = std::max(peak, std::abs(x));
    const float scale =
        Halves()[scales(index, first)[position % kPageTokens] = ToFiniteHalf(peak / 127)];
    for (int column = first; column < first + kCacheBlock; ++column) {
      // A scale of 0 hides whatever code this makes of infinity or NaN.
      const float code = std::min(127.0f, std::max(-127.0f, head[column] / scale));
      codes(index)[Place(position, column)] = static_cast<int8_t>(std::nearbyint(code));
    }
  }
}

absl::StatusOr<KvCache> KvCache::Create(const Plan& plan, std::byte* arena,
                                        const BackendHooks& hooks) {
  KvCache cache;
  cache.page_bytes_ = plan.page_bytes;
  cache.used_.resize(plan.limits.pages);
  ASSIGN_OR_RETURN(cache.memory_,
                   LazyMemory::Reserve(plan.limits.pages * plan.page_bytes + kOverreadBytes,
                                       "the KV cache", hooks));
  const CacheRoles roles = RolesIn(plan.graph);
  size_t offset = 0;
  for (const auto& [name, shape] : plan.graph.values) {
    const auto id = static_cast<ValueId>(cache.layouts_.size());
    Layout& layout = cache.layouts_.emplace_back();
    if (!shape.rows.is_cache()) continue;
    layout = {.head_size = shape.head_size,
              .keys = std::ranges::count(roles.keys, id) > 0,
              .format = shape.cache_format};
    if (layout.keys && std::ranges::count(roles.values, id) > 0) {
      return absl::UnimplementedError("cache " + name + " is read as both keys and values");
    }
    if (shape.rows.fixed > 0) {
      layout.first_page = arena + plan.buffer(id).offset;
      layout.page_stride = kPageTokens * shape.cached_bytes();
      layout.fixed_pages.resize(CeilDiv(shape.rows.fixed, kPageTokens));
      std::iota(layout.fixed_pages.begin(), layout.fixed_pages.end(), 0);
    } else if (std::ranges::count(plan.caches, id) > 0) {
      layout.first_page = cache.memory_.at(offset);
      layout.page_stride = plan.page_bytes;
      offset += kPageTokens * shape.cached_bytes();
    }
  }
  return cache;
}

CachedHead KvCache::Head(ValueId cache, int head, const TokenRun* run) const {
  const Layout& layout = layouts_[static_cast<size_t>(cache)];
  const size_t offset = head * BytesOf(layout.format, layout.head_size) * kPageTokens;
  return {reinterpret_cast<uint16_t*>(layout.first_page + offset),
          layout.page_stride / sizeof(uint16_t),
          layout.fixed_pages.empty() ? run->pages : layout.fixed_pages,
          layout.head_size,
          layout.keys,
          layout.format == Format::kQ8_0};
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
