// Products with the weights of chosen experts (see experts.h), in the arithmetic of product.h.
//
// A warp takes one tile of one group and walks all its segments. Which weights it needs is not
// known before its inputs are, so there is no ring: it asks L2 for the whole tile at once, and
// keeps one slab ahead in registers.
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/product_epilogue.cuh"
#include "backends/cuda/kernels/product_input.cuh"
#include "backends/cuda/weights/packed_formats.cuh"

namespace isofuse::cuda {
namespace {

// kColumns is the number of instructions across: 1 for a lone use, 4 for a group.
template <int kColumns>
class TileProduct {
 public:
  __device__ TileProduct(const ExpertParams& p, int group) : p_(p), group_(group) {
    count_ = kColumns == 1 ? 1 : p.groups[group].count;
  }

  __device__ void Run(int tile) {
    if (count_ == 0) return;
    const PackedMatrix& matrix = p_.part.matrix;
    const int expert =
        kColumns == 1 ? static_cast<int>(p_.chosen[group_]) : p_.groups[group_].expert;
    const int first_tile = expert * matrix.tiles();
    const std::byte* slabs = matrix.expert_slabs
                                 ? matrix.expert_slabs[expert] + tile * matrix.tile_bytes()
                                 : matrix.slabs + (first_tile + tile) * matrix.tile_bytes();
    PrefetchToL2(slabs, matrix.tile_bytes());
    for (int i = Lane(); kColumns == 1 && i < matrix.units() * kUnitSteps / 2; i += kWarpSize) {
      PrefetchToL1(p_.staged.halves + (i * p_.staged.padded_tokens + InputRow(0)) * 4);
    }
    const PairEpilogue epilogue(p_.part, {.gated = matrix.pair_stride == 0}, tile, true,
                                first_tile);
    WithPackedFormat(matrix.format, [&]<typename Packed>(Packed) {
      Multiply<Packed>(reinterpret_cast<const typename Packed::Slab*>(slabs));
    });
#pragma unroll
    for (int i = 0; i < 2 * kColumns; ++i) {
      const int column = SumColumn(i);
      epilogue.Finish(Use(column), column < count_, {},
                      {totals_[i / 2][i % 2], totals_[i / 2][2 + i % 2]},
                      p_.partner.exists() ? &p_.partner : nullptr);
    }
  }

 private:
  __device__ static int SumColumn(int i) { return i / 2 * 8 + Lane() % 4 * 2 + i % 2; }

  // Spare columns repeat the last.
  __device__ int Use(int column) const {
    return kColumns == 1 ? group_ : p_.groups[group_].uses[min(column, count_ - 1)];
  }

  __device__ int InputRow(int column) const { return Use(column) / p_.uses_per_input; }

  template <typename Packed>
  __device__ void Multiply(const typename Packed::Slab* slabs) {
    constexpr int kUnitSlabs = kUnitSteps / Packed::kSteps;
    const StagedInput& staged = p_.staged;
    const ProductSegments segments = SegmentsOf(p_.part.matrix.columns);
    const int end = segments.units * kUnitSlabs;
    unsigned inputs[kColumns];
#pragma unroll
    for (int n = 0; n < kColumns; ++n) inputs[n] = InputRow(n * 8 + Lane() / 4) * 4 + Lane() % 4;

    typename Packed::Decoder next;
    next.Load(slabs[0], Lane());
#pragma unroll 1
    for (int segment = 0, slab = 0; segment < segments.count; ++segment) {
      float factors[2 * kColumns];
#pragma unroll
      for (int i = 0; i < 2 * kColumns; ++i)
        factors[i] = staged.factors[segment * staged.padded_tokens + InputRow(SumColumn(i))];
      float chain[kColumns][4] = {};
      const int segment_end = min(slab + segments.units_per_segment * kUnitSlabs, end);
#pragma unroll 1
      while (slab < segment_end) {
        const typename Packed::Decoder weights = next;
        next.Load(slabs[min(++slab, end - 1)], Lane());
#pragma unroll
        for (int step = 0; step < Packed::kSteps; step += 2) {
          const Fragment first = weights(step);
          const Fragment second = weights(step + 1);
#pragma unroll
          for (int n = 0; n < kColumns; ++n) {
            const uint4 b = staged.halves[inputs[n]];
            inputs[n] += staged.padded_tokens * 4;
            Mma(first, b.x, b.y, chain[n]);
            Mma(second, b.z, b.w, chain[n]);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < 4 * kColumns; ++i) {
        totals_[i / 4][i % 4] =
            fmaf(chain[i / 4][i % 4], factors[i / 4 * 2 + i % 2], totals_[i / 4][i % 4]);
      }
    }
  }

  const ExpertParams& p_;
  int group_;
  int count_;
  float totals_[kColumns][4] = {};
};

// The warps of a block have the same inputs, and find them in L1.
template <int kColumns>
__global__ void __launch_bounds__(kThreads, kColumns == 1 ? 2 : 1)
    Multiply(const __grid_constant__ ExpertParams p, Stamp stamp) {
  StartNextKernel();
  StageCodebook(p.part.matrix);
  AwaitInputs(stamp);
  const int tiles = p.part.matrix.tiles();
  const int items = p.max_groups() * tiles;
  const int block_warps = min(CeilDiv<int>(items, gridDim.x), kWarps);
  if (Warp() >= block_warps) return;
#pragma unroll 1
  for (int item = blockIdx.x * block_warps + Warp(); item < items;
       item += gridDim.x * block_warps) {
    TileProduct<kColumns>(p, item / tiles).Run(item % tiles);
  }
}

}  // namespace

Launch ExpertProduct(const ExpertParams& params, const Hardware& hardware) {
  return Launch::Spread(params.grouped() ? Multiply<UseGroup::kMaxUses / 8> : Multiply<1>, params,
                        params.max_groups() * params.part.matrix.tiles(), hardware,
                        params.part.matrix.slab.codebook_bytes);
}

}  // namespace isofuse::cuda
