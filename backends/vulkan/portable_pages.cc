#include "backends/vulkan/portable_pages.h"

#include <cstring>
#include <vector>

#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

// The byte at which a head has a number or its code. The scales of codes lie alike in both layouts.
size_t InPortableHead(const CacheLayout& cache, size_t position, size_t column) {
  const size_t index = cache.role == CacheRole::kKeys ? column * kPageTokens + position
                                                      : position * cache.head_size + column;
  return cache.format == Format::kF16 ? 2 * index : index;
}

// As in shaders/kv_cache.glsl.
size_t InShadersHead(const CacheLayout& cache, size_t position, size_t column) {
  const bool codes = cache.format != Format::kF16;
  const size_t pair = codes ? column / 16 * 8 + column % 8 : column;
  const size_t pairs = codes ? cache.head_size / 2 : cache.head_size;
  const size_t index =
      cache.role == CacheRole::kKeys ? position * pairs + pair : pair * kPageTokens + position;
  return 2 * index + (codes ? column / 8 % 2 : 0);
}

void ConvertHead(const CacheLayout& cache, PageLayout wanted, std::span<std::byte> head) {
  const std::vector<std::byte> before(head.begin(), head.end());
  for (size_t position = 0; position < kPageTokens; ++position) {
    for (size_t column = 0; std::cmp_less(column, cache.head_size); ++column) {
      size_t from = InShadersHead(cache, position, column);
      size_t to = InPortableHead(cache, position, column);
      if (wanted == PageLayout::kShaders) std::swap(from, to);
      if (cache.format == Format::kF16) {
        std::memcpy(&head[to], &before[from], 2);
      } else {
        head[to] = before[from] ^ std::byte{0x80};
      }
    }
  }
}

}  // namespace

// Recurrent states are the same in both.
void ConvertPage(const Plan& plan, int group, PageLayout wanted, std::span<std::byte> page) {
  for (const ValueId value : plan.groups[group].values) {
    const Shape& shape = plan.graph[value].shape;
    const size_t bytes = PageBytes(shape);
    if (shape.rows.is_cache()) {
      const size_t head_bytes = BytesOf(shape.cache.format, shape.cache.head_size) * kPageTokens;
      for (size_t first = 0; first < bytes; first += head_bytes)
        ConvertHead(shape.cache, wanted, page.subspan(first, head_bytes));
    }
    page = page.subspan(bytes);
  }
}

}  // namespace isofuse::vulkan
