// Chooses each token's experts, and gathers the uses of each expert (see experts.h).
#include "backends/cuda/kernels/routing.cuh"

namespace isofuse::cuda {
namespace {

template <int kHeld>
__global__ void __launch_bounds__(kThreads)
    Choose(const __grid_constant__ RouteParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.tokens, [&](int token) { RouteToken<kHeld>(p, token); });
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
