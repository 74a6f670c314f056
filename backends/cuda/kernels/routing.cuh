// A whole warp finds a token's next best expert for one slot after another.
#pragma once

#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/rank_key.cuh"

namespace isofuse::cuda {

// A token's logits, of which each lane has kHeld.
template <int kHeld>
struct HeldLogits {
  __device__ HeldLogits(const RouteParams& p, int token) {
    float taint = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      logits[i] = __ldcg(p.logits + token * p.experts + min(i * kWarpSize + Lane(), p.experts - 1));
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int expert = i * kWarpSize + Lane();
      taint += Taint(logits[i]);
      logits[i] = expert < p.experts ? Sanitised(logits[i]) : -kInfinity;
      keys[i] = expert < p.experts ? KeyOf(logits[i], expert) : 0;
    }
    StoreIf(taint != 0, p.faults + token, 1u);
  }

  __device__ Key TakeBest() {
    Key best = keys[0];
#pragma unroll
    for (const Key key : keys) best = max(best, key);
    best = LargestKey(best);
#pragma unroll
    for (Key& key : keys) key = key == best ? 0 : key;
    return best;
  }

  // Takes the `count` best at once, or none if some of them tie with others. Returns how many.
  // Finding the next value down costs one instruction a logit, where TakeBest costs eight.
  __device__ int SkipBest(int count) {
    const auto depth = [](Key key) { return ~static_cast<uint32_t>(key >> 32); };
    uint32_t floor = 0;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      uint32_t step = ~0u;  // Depths before the floor wrap around, and so come last.
#pragma unroll
      for (const Key key : keys) step = min(step, depth(key) - floor);
      floor += __reduce_min_sync(kAllLanes, step) + 1;
    }
    int passed = 0;
#pragma unroll
    for (const Key key : keys) passed += depth(key) < floor;
    passed = __reduce_add_sync(kAllLanes, passed);
    if (passed > count) return 0;
#pragma unroll
    for (Key& key : keys) key = depth(key) < floor ? 0 : key;
    return passed;
  }

  __device__ float TotalWeight(float peak) const {
    float sum = 0;
#pragma unroll
    for (const float logit : logits) sum += SoftmaxWeight(logit, peak);
    return LaneSum(sum);
  }

  float logits[kHeld];
  Key keys[kHeld];  // 0 once taken.
};

template <int kHeld>
__device__ int ExpertInSlot(const RouteParams& p, int token, int slot) {
  HeldLogits<kHeld> held(p, token);
#pragma unroll 1
  for (slot -= held.SkipBest(slot); slot > 0; --slot) held.TakeBest();
  return IndexOf(held.TakeBest());
}

// Writes the choice and the shares. The chosen are summed in their order; all experts by lanes and
// a butterfly.
template <int kHeld>
__device__ void RouteToken(const RouteParams& p, int token) {
  HeldLogits<kHeld> held(p, token);
  // A lane keeps the weight of one slot. Those of any later ones wait in memory.
  float* shares = p.shares + token * p.slots;
  float peak = 0;
  float sum = 0;
  float kept = 0;
#pragma unroll 1
  for (int slot = 0; slot < p.slots; ++slot) {
    const Key best = held.TakeBest();
    if (slot == 0) peak = ValueOf(best);
    const float weight = SoftmaxWeight(ValueOf(best), peak);
    const bool own = Lane() == slot % kWarpSize;
    sum += weight;
    kept = slot == Lane() ? weight : kept;
    StoreIf(own, p.chosen + token * p.slots + slot, static_cast<float>(IndexOf(best)));
    if (own && slot >= kWarpSize) shares[slot] = weight;
  }
  if (!p.among_chosen) sum = held.TotalWeight(peak);
  const float inverse = sum == 0 ? 0 : __frcp_rn(sum);
#pragma unroll 1
  for (int first = 0; first < p.slots; first += kWarpSize) {
    const int slot = first + Lane();
    if (slot < p.slots) shares[slot] = (first == 0 ? kept : shares[slot]) * inverse;
  }
}

}  // namespace isofuse::cuda
