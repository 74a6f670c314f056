// The packed form of each weight format, and its decoding into f16 fragments in registers.
//
// A format has a Slab, as it lies in memory, and a Decoder, one lane's share of a slab in
// registers. A quantised format is a layout of codes with a layout of scales. Every product kernel
// is compiled for each such pair, so formats that are nearly alike share one.
//
// Codes are never converted from integers. Masked into the low bits of an f16, a code is already
// the subnormal number code * 2^-24, so a single fused multiply-add makes two weights. The 2^24
// goes into the scales, which each row multiplies by a power of two that keeps them in range.
#pragma once

#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/weights/codebook_codes.cuh"
#include "backends/cuda/weights/packed_codes.cuh"
#include "backends/cuda/weights/packed_matrix.h"
#include "backends/cuda/weights/packed_scales.cuh"

namespace isofuse::cuda {

// F32, F16 and BF16, as f16.
struct Dense {
  static constexpr int kSteps = 8;

  struct Slab {
    uint4 fragments[kSteps][kWarpSize];
  };

  struct Decoder {
    __device__ void Load(const Slab& slab, int lane) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) fragments[step] = slab.fragments[step][lane];
    }

    __device__ Fragment operator()(int step) const {
      return {fragments[step].x, fragments[step].y, fragments[step].z, fragments[step].w};
    }

    uint4 fragments[kSteps];
  };
};

template <typename CodeLayout, typename ScaleLayout>
struct Quantised {
  using Codes = CodeLayout;
  using Scales = ScaleLayout;
  static constexpr int kSteps = kUnitSteps;

  struct Slab {
    typename Scales::Packed scales;
    typename Codes::Packed codes;
  };

  struct Decoder {
    __device__ void Load(const Slab& slab, int lane) {
      scales.Load(slab.scales, lane);
      codes.Load(slab.codes, lane);
    }

    // Callers unroll their steps, so that steps with one scale share its computation.
    __device__ Fragment operator()(int step) const {
      Fragment fragment;
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const ScaleAndOffset group = scales.At(step, side, Codes::Gain(side));
        const auto weights = [&](half2 pair) {
          if (group.middle != 0) pair = __hsub2_rn(pair, Subnormal(group.middle));
          return AsBits(__hfma2(pair, group.scale, group.offset));
        };
        const uint2 subnormals = codes.Subnormals(step, side);
        fragment.pairs[side] = weights(AsHalves(subnormals.x));
        fragment.pairs[2 + side] = weights(AsHalves(subnormals.y));
      }
      return fragment;
    }

    Codes codes;
    Scales scales;
  };
};

using PackedQ8_0 = Quantised<Codes<8>, HalfScales<128>>;
using PackedQ4_0 = Quantised<Codes<4>, HalfScales<8>>;
using PackedQ5_0 = Quantised<Codes<4, 1>, HalfScales<16>>;
using PackedQ4_1 = Quantised<Codes<4>, HalfPairs>;
using PackedQ5_1 = Quantised<Codes<4, 1>, HalfPairs>;
using PackedQ2_K = Quantised<Codes<2>, NibbleScales>;
using PackedQ3_K = Quantised<Codes<2, 1>, ByteScales<4>>;
using PackedQ4_K = Quantised<Codes<4>, SixBitScales<0>>;  // A middle would cost a tenth in speed.
using PackedQ5_K = Quantised<Codes<4, 1>, SixBitScales<16>>;
using PackedQ6_K = Quantised<Codes<4, 2>, ByteScales<32>>;
using PackedIQ4 = Quantised<IndexedCodes<Format::kIQ4_NL>, HalfScales<128>>;
using PackedMXFP4 = Quantised<IndexedCodes<Format::kMXFP4>, PowerScales<128>>;
using PackedNVFP4 = Quantised<IndexedCodes<Format::kMXFP4>, ShortScales<128>>;
using PackedF8 = Quantised<FloatCodes, LaneScales<0>>;
using PackedQ1_0 = Quantised<SignCodes, LaneScales<1>>;
using PackedTernary = Quantised<Codes<2>, LaneScales<1>>;
using PackedIQ1 = Quantised<CodebookCodes<8, 12, false>, OddScales<16, 128>>;
using PackedIQ2_XXS = Quantised<CodebookCodes<8, 8, true>, OddScales<32, 128>>;
using PackedIQ2 = Quantised<CodebookCodes<8, 10, true>, OddScales<16, 128>>;
using PackedIQ3 = Quantised<CodebookCodes<4, 9, true>, OddScales<32, 0>>;

// Calls visit(Packed{}) with the packed type of `format`.
#pragma nv_exec_check_disable
template <typename Visitor>
__host__ __device__ __forceinline__ constexpr void WithPackedFormat(Format format, Visitor visit) {
  switch (format) {
    case Format::kF32:
    case Format::kF16:
    case Format::kBF16:
      return visit(Dense{});
    case Format::kQ8_0:
      return visit(PackedQ8_0{});
    case Format::kQ4_0:
      return visit(PackedQ4_0{});
    case Format::kQ5_0:
      return visit(PackedQ5_0{});
    case Format::kQ4_K:
      return visit(PackedQ4_K{});
    case Format::kQ6_K:
      return visit(PackedQ6_K{});
    case Format::kQ4_1:
      return visit(PackedQ4_1{});
    case Format::kQ5_1:
      return visit(PackedQ5_1{});
    case Format::kQ2_K:
      return visit(PackedQ2_K{});
    case Format::kQ3_K:
      return visit(PackedQ3_K{});
    case Format::kQ5_K:
      return visit(PackedQ5_K{});
    case Format::kIQ4_NL:
    case Format::kIQ4_XS:
      return visit(PackedIQ4{});
    case Format::kMXFP4:
      return visit(PackedMXFP4{});
    case Format::kNVFP4:
      return visit(PackedNVFP4{});
    case Format::kF8_E4M3:
      return visit(PackedF8{});
    case Format::kQ1_0:
      return visit(PackedQ1_0{});
    case Format::kQ2_0:
    case Format::kTQ1_0:
    case Format::kTQ2_0:
      return visit(PackedTernary{});
    case Format::kIQ1_S:
    case Format::kIQ1_M:
      return visit(PackedIQ1{});
    case Format::kIQ2_XXS:
      return visit(PackedIQ2_XXS{});
    case Format::kIQ2_XS:
    case Format::kIQ2_S:
      return visit(PackedIQ2{});
    case Format::kIQ3_XXS:
    case Format::kIQ3_S:
      return visit(PackedIQ3{});
  }
}

}  // namespace isofuse::cuda
