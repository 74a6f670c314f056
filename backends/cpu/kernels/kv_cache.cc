#include "backends/cpu/kernels/kv_cache.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/driver/half.h"
#include "backends/cpu/kernels/row_math.h"

namespace isofuse::cpu {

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
    uint16_t* to = piece(index) + Place(position, 0);
    if (!keys) return RoundToHalves(head, to);
    std::array<uint16_t, kCacheBlock> halves{};
    for (int first = 0; first < size; first += kCacheBlock) {
      const int count = std::min(kCacheBlock, size - first);
      RoundToHalves(head.subspan(first, count), halves.data());
      for (int i = 0; i < count; ++i) to[(first + i) * kPageTokens] = halves[i];
    }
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

absl::StatusOr<StateMemory> StateMemory::Create(const Plan& plan, std::byte* arena,
                                                const BackendHooks& hooks) {
  StateMemory state;
  state.plan_ = &plan;
  for (const Value& value : plan.graph.values) {
    const Buffer& buffer = plan.buffers[state.places_.size()];
    state.places_.push_back({arena + buffer.offset, PageBytes(value.shape)});
    while (value.shape.rows.is_cache() &&
           std::ssize(state.in_order_) * kPageTokens < value.shape.rows.fixed) {
      state.in_order_.push_back(static_cast<PageId>(state.in_order_.size()));
    }
  }
  for (const StateGroup& group : plan.groups) {
    Pool& pool = state.pools_.emplace_back();
    pool.used.resize(group.pages);
    ASSIGN_OR_RETURN(pool.memory,
                     LazyMemory::Reserve(group.pages * group.page_bytes + kOverreadBytes,
                                         "the KV cache", hooks));
    size_t offset = 0;
    for (const ValueId value : group.values) {
      state.places_[static_cast<size_t>(value)] = {pool.memory.at(offset), group.page_bytes};
      offset += PageBytes(plan.graph[value].shape);
    }
  }
  return state;
}

CachedHead StateMemory::Head(ValueId cache, int head, const TokenRun* run) const {
  const Place& place = places_[static_cast<size_t>(plan_->graph.HomeOf(cache))];
  const CacheLayout& layout = plan_->graph.cache(cache);
  const int group = plan_->buffer(cache).group;
  const size_t offset = head * BytesOf(layout.format, layout.head_size) * kPageTokens;
  return {reinterpret_cast<uint16_t*>(place.first_page + offset),
          place.page_stride / sizeof(uint16_t),
          group < 0 ? in_order_ : run->pages[group],
          layout.head_size,
          layout.role == CacheRole::kKeys,
          layout.format == Format::kQ8_0};
}

float* StateMemory::Checkpoint(ValueId state, const TokenRun& run, int index) const {
  return Checkpoint(state, run.pages[plan_->buffer(state).group][index]);
}

float* StateMemory::Checkpoint(ValueId state, PageId page) const {
  const Place& place = places_[static_cast<size_t>(state)];
  return page == kNoPage ? nullptr
                         : reinterpret_cast<float*>(place.first_page + page * place.page_stride);
}

std::span<std::byte> StateMemory::Page(int group, PageId page) const {
  const size_t bytes = plan_->groups[group].page_bytes;
  return {pools_[group].memory.at(page * bytes), bytes};
}

void StateMemory::Use(int group, std::span<const PageId> pages) {
  for (const PageId page : pages) {
    if (page != kNoPage) pools_[group].used[page] = true;
  }
}

size_t StateMemory::used_bytes() const {
  size_t bytes = 0;
  for (size_t group = 0; group < pools_.size(); ++group) {
    bytes += std::ranges::count(pools_[group].used, true) * plan_->groups[group].page_bytes;
  }
  return bytes;
}

}  // namespace isofuse::cpu
