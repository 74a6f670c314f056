#pragma once

#include "backends/cuda/kernels/pipeline.cuh"
#include "backends/cuda/weights/packed_formats.cuh"

namespace isofuse::cuda {

// The order in which a warp needs its slabs. It works on batches of neighbouring tiles, and in a
// batch it goes along the depth, taking one slab of each tile in turn.
struct SlabWalk {
  __device__ bool done() const { return tile >= end_tile; }

  __device__ const std::byte* address(int slab_bytes) const {
    return first + static_cast<uint32_t>(slab * slab_bytes) +
           size_t{static_cast<uint32_t>(tile + member)} * tile_bytes;
  }

  __device__ void Advance(bool wanted) {
    member += wanted;
    const bool next_slab = member == batch_tiles || tile + member == end_tile;
    member = next_slab ? 0 : member;
    slab += next_slab;
    const bool next_batch = slab == slabs;
    slab = next_batch ? 0 : slab;
    tile += next_batch ? batch_stride : 0;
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
    for (int slot = 0; slot < slots; ++slot) Fetch(slot, true);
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
    for (int i = 0; i < kBatch; ++i) Fetch(taken[i], i == 0 || i < count);
  }

 private:
  __device__ void Fetch(int slot, bool is_free) {
    const bool wanted = is_free && !walk_.done();
    CopyAsync(memory_ + slot * slab_bytes_, walk_.address(slab_bytes_), slab_bytes_,
              barriers_[slot], reuse_, wanted);
    walk_.Advance(wanted);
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
