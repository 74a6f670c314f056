#pragma once

#include "backends/cuda/kernels/packed_formats.cuh"
#include "backends/cuda/kernels/pipeline.cuh"

namespace isofuse::cuda {

// The order in which a warp needs its slabs. It works on batches of neighbouring tiles, and in a
// batch it goes along the depth, taking one slab of each tile in turn.
struct SlabWalk {
  __device__ bool done() const { return tile >= end_tile; }

  __device__ const std::byte* Next(int slab_bytes) {
    const std::byte* next =
        first + static_cast<size_t>(tile + member) * tile_bytes + slab * slab_bytes;
    if (++member == min(batch_tiles, end_tile - tile)) {
      member = 0;
      if (++slab == slabs) slab = 0, tile += batch_stride;
    }
    return next;
  }

  const std::byte* first;  // The warp's first slab of tile 0.
  uint32_t tile_bytes;
  int slabs;  // That it takes of each tile.
  int tile;
  int end_tile;
  int batch_tiles;
  int batch_stride;
  int slab = 0;
  int member = 0;
};

// One warp's private queue of slabs on their way into shared memory. A slot is refilled as soon as
// its slab is in registers, and no other warp is involved, so memory never waits for a barrier.
class WeightRing {
 public:
  static constexpr int kMaxSlots = 8;
  using Barriers = Barrier[kMaxSlots];

  // Starts the first fetches, which need not wait for the kernel's inputs.
  __device__ WeightRing(std::byte* memory, int slots, int slab_bytes, Barriers& barriers,
                        const SlabWalk& walk, Reuse reuse)
      : memory_(memory),
        slots_(slots),
        slab_bytes_(slab_bytes),
        barriers_(barriers),
        walk_(walk),
        reuse_(reuse) {
    if (Lane() < slots) {
      barriers[Lane()].Init(Barrier::kArrivalsPerCopy);
      FenceBeforeCopies();
    }
    __syncwarp();
    for (int slot = 0; slot < slots; ++slot) Fetch(slot);
  }

  // Loads the first `count` decoders from the next slabs.
  template <typename Packed, int kBatch>
  __device__ void Take(typename Packed::Decoder (&decoders)[kBatch], int count = kBatch) {
    int taken[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      taken[i] = next_.slot;
      barriers_[next_.slot].Wait(next_.parity);
      decoders[i].Load(reinterpret_cast<const typename Packed::Slab*>(memory_)[next_.slot], Lane());
      // Spare decoders get the last slab again.
      if (i + 1 < count || i + 1 == kBatch) next_.Advance(slots_);
    }
    FenceBeforeCopies();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || i < count) Fetch(taken[i]);
    }
  }

 private:
  __device__ void Fetch(int slot) {
    if (walk_.done()) return;
    CopyAsync(memory_ + slot * slab_bytes_, walk_.Next(slab_bytes_), slab_bytes_, barriers_[slot],
              reuse_);
  }

  std::byte* memory_;
  int slots_;
  int slab_bytes_;
  Barriers& barriers_;
  SlabWalk walk_;
  Reuse reuse_;

  RingCursor next_;
};

}  // namespace isofuse::cuda
