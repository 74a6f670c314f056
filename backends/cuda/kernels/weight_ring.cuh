#pragma once

#include "backends/cuda/kernels/pipeline.cuh"
#include "backends/cuda/weights/packed_formats.cuh"

namespace isofuse::cuda {

// An expert's first slab. The shuffle makes it uniform.
__device__ inline const std::byte* SlabsOf(const PackedMatrix& matrix, int expert) {
  if (matrix.expert_slabs == nullptr) return matrix.slabs + expert * matrix.bytes();
  const auto address = reinterpret_cast<uintptr_t>(matrix.expert_slabs[expert]);
  return reinterpret_cast<const std::byte*>(__shfl_sync(kAllLanes, address, 0));
}

// Divides numbers of up to kWarps by multiplying. A division takes a tenth of a microsecond, which
// a small model's product cannot hide.
struct SmallDivisor {
  constexpr int Into(int number) const { return number * inverse >> 7; }

  int value;
  int inverse = CeilDiv(1 << 7, value);
};

// One segment of a batch of neighbouring tiles. A block deals these to its warps in turn, counting
// through the segments before the batches, so that all warps have work whatever the depth.
struct Stint {
  __device__ Stint(int first_tile, int batch_tiles, SmallDivisor segments)
      : tile(first_tile + segments.Into(Warp()) * batch_tiles),
        segment(Warp() - segments.Into(Warp()) * segments.value),
        batch_tiles_(batch_tiles),
        segments_(segments.value),
        tile_stride_(segments.Into(kWarps) * batch_tiles),
        segment_stride_(kWarps - segments.Into(kWarps) * segments.value) {}

  // Whole tiles, with the depth as one segment.
  __device__ Stint(int first_tile, int tile_stride)
      : tile(first_tile),
        segment(0),
        batch_tiles_(1),
        segments_(1),
        tile_stride_(tile_stride),
        segment_stride_(0) {}

  // To the warp's next.
  __device__ void Advance(bool wanted = true) {
    segment += wanted ? segment_stride_ : 0;
    const bool carry = segment >= segments_;
    segment -= carry ? segments_ : 0;
    tile += (wanted ? tile_stride_ : 0) + (carry ? batch_tiles_ : 0);
  }

  __device__ int batch_tiles() const { return batch_tiles_; }

  int tile;
  int segment;

 private:
  int batch_tiles_;
  int segments_;
  int tile_stride_;
  int segment_stride_;
};

// The order in which a warp needs its slabs: in each stint it goes along the depth, taking one slab
// of each tile in turn.
struct SlabWalk {
  __device__ bool done() const { return stint.tile >= end_tile; }

  __device__ int place() const { return stint.segment * segment_slabs + slab; }

  __device__ const std::byte* address(int slab_bytes) const {
    return first + static_cast<uint32_t>(place() * slab_bytes) +
           size_t{static_cast<uint32_t>(stint.tile + member)} * tile_bytes;
  }

  template <int kBatch>
  __device__ void Advance(bool wanted) {
    member += wanted;
    const bool next_slab =
        kBatch == 1 ? wanted : member == stint.batch_tiles() || stint.tile + member == end_tile;
    member = next_slab ? 0 : member;
    slab += next_slab;
    const bool next_stint = slab == segment_slabs || place() == slabs;
    slab = next_stint ? 0 : slab;
    stint.Advance(next_stint);
  }

  uint32_t tile_bytes;
  int slabs;  // That the block takes of each tile.
  int segment_slabs;
  Stint stint;
  int end_tile;
  const std::byte* first = nullptr;  // Of tile 0.
  int slab = 0;
  int member = 0;
};

// One warp's private queue of slabs on their way into shared memory. A slot is refilled as soon as
// its slab is in registers, and no other warp is involved, so memory never waits for a barrier.
class WeightRing {
 public:
  static constexpr int kMaxSlots = 8;
  using Barriers = Barrier[kMaxSlots];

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
  }

  // Starts `pace` fetches from the matrix at `slabs`, which need not wait for the kernel's inputs.
  // If there are more slots, one of the two Fill functions must follow.
  __device__ void Start(const std::byte* slabs, int pace = kMaxSlots) {
    walk_.first = slabs;
#pragma unroll 1
    for (int slot = 0; slot < min(slots_, pace); ++slot) Fetch(slot, true);
  }

  // Keeps `pace` fetches under way. With more, requests queue up in L2, and every load of the
  // kernel that is running waits behind them.
  __device__ void FillSlowly(int pace) {
#pragma unroll 1
    for (int slot = pace; slot < slots_ && !walk_.done(); ++slot) {
      barriers_[slot - pace].Wait(0);
      Fetch(slot, true);
    }
  }

  __device__ void FillAtOnce(int pace) {
#pragma unroll 1
    for (int slot = pace; slot < slots_; ++slot) Fetch(slot, true);
  }

  // The slots that Read has emptied.
  template <int kBatch>
  struct Taken {
    int slots[kBatch];
    int count;
  };

  // Loads the first `count` decoders from the next slabs.
  template <typename Packed, int kBatch>
  __device__ Taken<kBatch> Read(typename Packed::Decoder (&decoders)[kBatch], int count = kBatch) {
    Taken<kBatch> taken = {.count = count};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      taken.slots[i] = next_.slot;
      barriers_[next_.slot].Wait(next_.parity);
      decoders[i].Load(reinterpret_cast<const typename Packed::Slab*>(memory_)[next_.slot], Lane());
      // Spare decoders get the last slab again.
      if (i + 1 < count || i + 1 == kBatch) next_.Advance(slots_);
    }
    return taken;
  }

  // The fence waits for Read's loads, unless some work comes between. To skip it when there is
  // nothing left to fetch takes a branch, which that work could not be mixed with.
  template <int kBatch>
  __device__ void Refill(const Taken<kBatch>& taken, bool amid_work = false) {
    FenceBeforeCopies(amid_work || !walk_.done());
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) Fetch<kBatch>(taken.slots[i], i == 0 || i < taken.count);
  }

 private:
  // A batch that is known to be of one tile spares some instructions.
  template <int kBatch = 0>
  __device__ void Fetch(int slot, bool is_free) {
    if (kBatch == 1) walk_.member = 0;
    const bool wanted = is_free && !walk_.done();
    CopyAsync(memory_ + slot * slab_bytes_, walk_.address(slab_bytes_), slab_bytes_,
              barriers_[slot], reuse_, wanted);
    walk_.template Advance<kBatch>(wanted);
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
