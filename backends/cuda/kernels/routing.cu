// Chooses each token's experts, and gathers the uses of each expert (see experts.h).
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/rank_key.cuh"

namespace isofuse::cuda {
namespace {

__device__ void CheckLogits(const RouteParams& p, int token) {
  for (int expert = Lane(); expert < p.experts; expert += kWarpSize)
    CheckRange(p.logits[token * p.experts + expert], kMaxFloat, p.faults, token);
}

// A warp takes one token, and finds the next best expert for one slot after another. The chosen are
// summed in that order; all experts by lanes and a butterfly.
__global__ void __launch_bounds__(kThreads)
    Choose(const __grid_constant__ RouteParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.tokens, [&](int token) {
    const float* logits = p.logits + token * p.experts;
    float* shares = p.shares + token * p.slots;
    CheckLogits(p, token);
    Key last = ~Key{0};
    float peak = 0;
    float sum = 0;
#pragma unroll 1
    for (int slot = 0; slot < p.slots; ++slot) {
      Key best = 0;
#pragma unroll 4
      for (int expert = Lane(); expert < p.experts; expert += kWarpSize) {
        const Key key = KeyOf(Sanitised(logits[expert]), expert);
        if (key < last) best = max(best, key);
      }
      last = LargestKey(best);
      if (slot == 0) peak = ValueOf(last);
      const float weight = SoftmaxWeight(ValueOf(last), peak);
      sum += weight;
      if (Lane() == slot % kWarpSize)
        p.chosen[token * p.slots + slot] = IndexOf(last), shares[slot] = weight;
    }
    if (!p.among_chosen) {
      sum = 0;
      for (int expert = Lane(); expert < p.experts; expert += kWarpSize)
        sum += SoftmaxWeight(Sanitised(logits[expert]), peak);
      sum = LaneSum(sum);
    }
    for (int slot = Lane(); slot < p.slots; slot += kWarpSize)
      shares[slot] *= sum == 0 ? 0 : __frcp_rn(sum);
  });
}

// One block counts each expert's uses and deals them into groups. Their places differ from run to
// run, but no result depends on its place or on its neighbours.
__global__ void __launch_bounds__(kThreads)
    Group(const __grid_constant__ ExpertParams p, Stamp stamp) {
  constexpr int kSize = UseGroup::kMaxUses;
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
    int group = atomicAdd(&groups, CeilDiv(count, kSize));
    tallies[expert] = group * kSize;
    for (int left = count; left > 0; left -= kSize, ++group) {
      p.groups[group].expert = expert;
      p.groups[group].count = min(left, kSize);
    }
  }
  __syncthreads();
  for (int spare = groups + threadIdx.x; spare < p.max_groups(); spare += kThreads)
    p.groups[spare].count = 0;
  for (int use = threadIdx.x; use < p.uses(); use += kThreads) {
    const int place = atomicAdd(&tallies[static_cast<int>(p.chosen[use])], 1);
    p.groups[place / kSize].uses[place % kSize] = use;
  }
}

}  // namespace

Launch Route(const RouteParams& params, const Hardware& hardware) {
  return Launch::Spread(Choose, params, params.tokens, hardware);
}

Launch GroupUses(const ExpertParams& params, const Hardware& hardware) {
  static_assert((kMaxExperts + 1) * sizeof(int) <= Hardware::kLeastSharedBytes);
  return Launch::Resident(Group, params, hardware);
}

}  // namespace isofuse::cuda
