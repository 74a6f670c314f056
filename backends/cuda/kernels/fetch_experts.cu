// Brings the chosen experts that are on the host to the device (see seating.h).
//
// Every block works out the same moves: it ranks the experts by counting, and the n-th hottest of
// those wanted from the host meets the n-th coldest on the device. Then a thread takes the same 16
// bytes of every slot, so two slots can trade their contents without a barrier. As one kernel does
// both, the seats never get ahead of the weights, wherever a step is cut short.
#include "backends/cuda/driver/ptx.cuh"
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/fetch_experts.h"
#include "graph/plan/placement.h"

namespace isofuse::cuda {
namespace {

struct Move {
  static constexpr int kNoTrade = -1;

  int host_slot;
  int device_slot;
};

// In shared memory.
class Usher {
 public:
  __device__ void Plan(const FetchParams& p) {
    const Seating& seating = p.seating;
    if (threadIdx.x == 0) wanted_ = 0;
    InTurn(seating.experts, [&](int expert) {
      uses_[expert] = 0;
      seats_[expert] = seating.seats[expert];
    });
    InTurn(p.uses, [&](int use) { atomicAdd(&uses_[static_cast<int>(p.chosen[use])], 1); });
    InTurn(seating.experts, [&](int expert) {
      float& heat = seats_[expert].heat;
      heat += Heat::Pull(p.tokens) * (static_cast<float>(uses_[expert]) / p.tokens - heat);
    });
    InTurn(seating.experts, [&](int expert) { Rank(seating, expert); });
    InTurn(wanted_, [&](int rank) { moves_[rank] = Reseat(seating, rank); });
  }

  // The last block to have read the old seats writes the new.
  __device__ void Publish(const Seating& seating) {
    InTurn(1, [&](int) {
      __threadfence();
      is_last_ = atomicInc(seating.readers, gridDim.x - 1) == gridDim.x - 1;
      __threadfence();
    });
    if (!is_last_) return;
    InTurn(seating.experts, [&](int expert) {
      const int slot = seats_[expert].slot;
      seating.seats[expert] = seats_[expert];
      seating.slabs[expert] = slot < seating.resident
                                  ? seating.device + slot * seating.slot_bytes
                                  : seating.window + (slot - seating.resident) * seating.slot_bytes;
    });
    if (threadIdx.x == 0 && wanted_ > 0) *seating.fetched += wanted_;
  }

  __device__ void Copy(const Seating& seating) const {
    const size_t words = seating.slot_bytes / sizeof(uint4);
    for (size_t word = blockIdx.x * kThreads + threadIdx.x; word < words;
         word += gridDim.x * kThreads) {
      const auto at = [&](std::byte* slots, int slot) -> uint4& {
        return reinterpret_cast<uint4*>(slots)[slot * words + word];
      };
      for (int i = 0; i < wanted_; ++i) {
        const auto [host_slot, device_slot] = moves_[i];
        uint4 held = at(seating.host, host_slot);
        if (device_slot != Move::kNoTrade) {
          const uint4 leaving = at(seating.device, device_slot);
          at(seating.device, device_slot) = held;
          at(seating.host, host_slot) = held = leaving;
        }
        at(seating.window, host_slot) = held;
      }
    }
  }

 private:
  // The block shares the items, and waits for all of them.
  template <typename Visit>
  __device__ static void InTurn(int items, Visit visit) {
    for (int item = threadIdx.x; item < items; item += kThreads) visit(item);
    __syncthreads();
  }

  __device__ void Rank(const Seating& seating, int expert) {
    const auto is_resident = [&](int e) { return seats_[e].slot < seating.resident; };
    const auto is_wanted = [&](int e) { return !is_resident(e) & (uses_[e] > 0); };
    const bool resident = is_resident(expert);
    if (!resident && !is_wanted(expert)) return;
    const float own = seats_[expert].heat;
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < seating.experts; ++other) {
      const float heat = seats_[other].heat;
      const bool before = (resident ? heat < own : heat > own) | (heat == own & other < expert);
      rank += before & (resident ? is_resident(other) : is_wanted(other));
    }
    (resident ? coldest_ : hottest_)[rank] = expert;
    if (!resident) atomicAdd(&wanted_, 1);
  }

  __device__ Move Reseat(const Seating& seating, int rank) {
    Seat& hot = seats_[hottest_[rank]];
    const int from = hot.slot;
    if (rank >= seating.resident || hot.heat <= seats_[coldest_[rank]].heat + Heat::kLead)
      return {from - seating.resident, Move::kNoTrade};
    Seat& cold = seats_[coldest_[rank]];
    hot.slot = cold.slot;
    cold.slot = from;
    return {from - seating.resident, hot.slot};
  }

  Seat seats_[kMaxExperts];
  Move moves_[kMaxExperts];
  int uses_[kMaxExperts];
  int coldest_[kMaxExperts];
  int hottest_[kMaxExperts];
  int wanted_;
  bool is_last_;
};

__global__ void __launch_bounds__(kThreads, 2)
    Fetch(const __grid_constant__ FetchParams p, Stamp stamp) {
  __shared__ Usher usher;
  StartNextKernel();
  AwaitInputs(stamp);
  usher.Plan(p);
  usher.Publish(p.seating);
  usher.Copy(p.seating);
}

}  // namespace

Launch FetchExperts(const FetchParams& params, const Hardware& hardware) {
  return Launch::Resident(Fetch, params, hardware);
}

}  // namespace isofuse::cuda
