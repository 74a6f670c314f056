#pragma once

#include "backends/cuda/driver/ptx.cuh"

namespace isofuse::cuda {

// A position in a ring of slots, with the parity of the lap.
struct RingCursor {
  __device__ void Advance(int slots) {
    if (++slot == slots) slot = 0, parity ^= 1;
  }

  int slot = 0;
  uint32_t parity = 0;
};

inline constexpr int kMinStages = 3;
inline constexpr int kMaxStages = 8;

struct PipelineBarriers {
  Barrier full[kMaxStages];
  Barrier empty[kMaxStages];
};

// A ring of shared-memory stages through which all warps of a block read `items` items. The warps
// take turns to call fill(item, stage, barrier): a ninth warp for that would cost each of the
// others a third of its registers.
template <typename Fill>
class Pipeline {
 public:
  // The whole block constructs it. Each fill makes `copies` calls of CopyAsync.
  __device__ Pipeline(PipelineBarriers& barriers, int stages, int items, int copies, Fill fill)
      : barriers_(barriers), stages_(stages), items_(items), warp_(Warp()), fill_(fill) {
    if (threadIdx.x < stages) {
      barriers.full[threadIdx.x].Init(copies * Barrier::kArrivalsPerCopy);
      barriers.empty[threadIdx.x].Init(kThreads);
      FenceBeforeCopies();
    }
    __syncthreads();
  }

  // Two stages stay behind, so that a warp seldom has to wait for the slowest to release one.
  __device__ void Start() {
    for (int i = 2; i < stages_; ++i) FillNext();
  }

  // Waits for the next item and returns its stage.
  __device__ int Acquire() {
    FillNext();
    const int stage = reading_.slot;
    barriers_.full[stage].Wait(reading_.parity);
    reading_.Advance(stages_);
    return stage;
  }

  // Every thread arrives for itself, which costs no more and lets racecheck see the order.
  __device__ void Release(int stage) { barriers_.empty[stage].Arrive(); }

 private:
  __device__ void FillNext() {
    if (filled_ % kWarps == warp_ && filled_ < items_) {
      barriers_.empty[filling_.slot].Wait(filling_.parity ^ 1);
      FenceBeforeCopies();
      fill_(filled_, filling_.slot, barriers_.full[filling_.slot]);
    }
    ++filled_;
    filling_.Advance(stages_);
  }

  PipelineBarriers& barriers_;
  int stages_;
  unsigned items_;
  unsigned warp_;
  Fill fill_;
  unsigned filled_ = 0;
  RingCursor filling_;
  RingCursor reading_;
};

}  // namespace isofuse::cuda
