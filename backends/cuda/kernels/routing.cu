// Chooses each token's experts, and gathers the uses of each expert (see experts.h).
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/rank_key.cuh"

namespace isofuse::cuda {
namespace {

// A token's logits, of which each lane has kHeld.
template <int kHeld>
struct HeldLogits {
  __device__ HeldLogits(const RouteParams& p, int token) {
    float taint = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      logits[i] = p.logits[token * p.experts + min(i * kWarpSize + Lane(), p.experts - 1)];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int expert = i * kWarpSize + Lane();
      taint += Taint(logits[i]);
      logits[i] = expert < p.experts ? Sanitised(logits[i]) : -kInfinity;
      keys[i] = expert < p.experts ? KeyOf(logits[i], expert) : 0;
    }
    CheckRange(taint, 0, p.faults, token);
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

  __device__ float TotalWeight(float peak) const {
    float sum = 0;
#pragma unroll
    for (const float logit : logits) sum += SoftmaxWeight(logit, peak);
    return LaneSum(sum);
  }

  float logits[kHeld];
  Key keys[kHeld];  // 0 once taken.
};

// A warp takes one token, and finds the next best expert for one slot after another. The chosen are
// summed in that order; all experts by lanes and a butterfly.
template <int kHeld>
__global__ void __launch_bounds__(kThreads)
    Choose(const __grid_constant__ RouteParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.tokens, [&](int token) {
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
      sum += weight;
      kept = slot == Lane() ? weight : kept;
      StoreIf(Lane() == slot % kWarpSize, p.chosen + token * p.slots + slot,
              static_cast<float>(IndexOf(best)));
      if (slot >= kWarpSize && Lane() == slot % kWarpSize) shares[slot] = weight;
    }
    if (!p.among_chosen) sum = held.TotalWeight(peak);
    const float inverse = sum == 0 ? 0 : __frcp_rn(sum);
    for (int slot = Lane(); slot < p.slots; slot += kWarpSize)
      shares[slot] = (slot < kWarpSize ? kept : shares[slot]) * inverse;
  });
}

// One block counts each expert's uses and deals them into groups. Their places differ from run to
// run, but no result depends on its place or on its neighbours.
__global__ void __launch_bounds__(kThreads)
    Group(const __grid_constant__ ExpertParams p, Stamp stamp) {
  const int size = p.group_size();
  // For each expert the count of its uses, and then the next free place among those of all groups.
  extern __shared__ int tallies[];
  int& groups = tallies[p.experts];
  StartNextKernel();
  AwaitInputs(stamp);
  if (blockIdx.x > 0) return;
  for (int i = threadIdx.x; i <= p.experts; i += kThreads) tallies[i] = 0;
  __syncthreads();
  for (int use = threadIdx.x; use < p.uses(); use += kThreads)
    atomicAdd(&tallies[static_cast<int>(p.chosen[use])], 1);
  __syncthreads();
  for (int expert = threadIdx.x; expert < p.experts; expert += kThreads) {
    const int count = tallies[expert];
    int group = atomicAdd(&groups, CeilDiv(count, size));
    tallies[expert] = group * size;
    for (int left = count; left > 0; left -= size, ++group) {
      p.groups[group].expert = expert;
      p.groups[group].count = min(left, size);
    }
  }
  __syncthreads();
  for (int spare = groups + threadIdx.x; spare < p.max_groups(); spare += kThreads)
    p.groups[spare].count = 0;
  for (int use = threadIdx.x; use < p.uses(); use += kThreads) {
    const int place = atomicAdd(&tallies[static_cast<int>(p.chosen[use])], 1);
    p.groups[place / size].uses[place % size] = use;
    p.places[use] = place;
  }
}

}  // namespace

Launch Route(const RouteParams& params, const Hardware& hardware) {
  const int held = CeilDiv(params.experts, kWarpSize);
  const auto kernel = held <= 1   ? Choose<1>
                      : held <= 4 ? Choose<4>
                      : held <= 8 ? Choose<8>
                                  : Choose<kMaxExperts / kWarpSize>;
  return Launch::Spread(kernel, params, params.tokens, hardware);
}

Launch GroupUses(const ExpertParams& params, const Hardware& hardware) {
  static_assert((kMaxExperts + 1) * sizeof(int) <= Hardware::kLeastSharedBytes);
  return Launch::Resident(Group, params, hardware);
}

}  // namespace isofuse::cuda
