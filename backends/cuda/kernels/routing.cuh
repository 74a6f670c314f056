// A whole warp finds a token's next best expert for one slot after another.
#pragma once

#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/rank_key.cuh"

namespace isofuse::cuda {

// A token's logits, of which each lane has kHeld.
template <int kHeld>
class HeldLogits {
 public:
  struct Best {
    float logit;
    int expert;
  };

  __device__ HeldLogits(const RouteParams& p, int token) {
    const float* row = p.logits + token * p.experts;
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      logits_[i] = Expert(i) < p.experts ? __ldcg(row + Expert(i)) : 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      taint_ += Taint(logits_[i]);
      logits_[i] = Expert(i) < p.experts ? Sanitised(logits_[i]) : -kInfinity;
      depths_[i] = ~OrdinalOf(logits_[i]);
    }
  }

  __device__ bool faulty() const { return taint_ != 0; }

  // Ties go to the lowest expert, so never to a missing one.
  __device__ Best TakeBest() {
    const uint32_t depth = FirstFrom(0);
    uint32_t expert = ~0u;
#pragma unroll
    for (int i = kHeld - 1; i >= 0; --i) expert = depths_[i] == depth ? Expert(i) : expert;
    expert = __reduce_min_sync(kAllLanes, expert);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) depths_[i] = Expert(i) == expert ? kTaken : depths_[i];
    return {AtOrdinal(~depth), static_cast<int>(expert)};
  }

  // Takes the `count` best far sooner, or none if there are ties. Returns how many.
  __device__ int SkipBest(int count) {
    uint32_t end = 0;
#pragma unroll 1
    for (int i = 0; i < count; ++i) end = FirstFrom(end) + 1;
    int passed = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) passed += depths_[i] < end;
    passed = __reduce_add_sync(kAllLanes, passed);
    if (passed > count) return 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) depths_[i] = depths_[i] < end ? kTaken : depths_[i];
    return passed;
  }

  __device__ float TotalWeight(float peak) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) sum += SoftmaxWeight(logits_[i], peak);
    return LaneSum(sum);
  }

 private:
  static constexpr uint32_t kTaken = ~0u;

  __device__ static int Expert(int i) { return i * kWarpSize + Lane(); }

  // Lesser depths wrap around, and so come last.
  __device__ uint32_t FirstFrom(uint32_t least) const {
    uint32_t way = ~0u;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) way = min(way, depths_[i] - least);
    return least + __reduce_min_sync(kAllLanes, way);
  }

  float taint_ = 0;
  float logits_[kHeld];
  uint32_t depths_[kHeld];  // The best has the least.
};

template <int kHeld>
__device__ int ExpertInSlot(const RouteParams& p, int token, int slot) {
  HeldLogits<kHeld> held(p, token);
#pragma unroll 1
  for (slot -= held.SkipBest(slot); slot > 0; --slot) held.TakeBest();
  return held.TakeBest().expert;
}

// Writes the choice and the shares. The chosen are summed in their order; all experts by lanes and
// a butterfly.
template <int kHeld>
__device__ void RouteToken(const RouteParams& p, int token) {
  HeldLogits<kHeld> held(p, token);
  StoreIf(held.faulty(), p.faults + token, 1u);
  // A lane keeps the weight of one slot. Those of any later ones wait in memory.
  float* shares = p.shares + token * p.slots;
  float peak = 0;
  float sum = 0;
  float kept = 0;
#pragma unroll 1
  for (int slot = 0; slot < p.slots; ++slot) {
    const auto [logit, expert] = held.TakeBest();
    if (slot == 0) peak = logit;
    const float weight = SoftmaxWeight(logit, peak);
    const bool own = Lane() == slot % kWarpSize;
    sum += weight;
    kept = slot == Lane() ? weight : kept;
    StoreIf(own, p.chosen + token * p.slots + slot, static_cast<float>(expert));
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
