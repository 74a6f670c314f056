// The PTX of matrix products.
//
// Lane 4 g + t of a warp holds these parts of a product of 16 x 16 by 16 x 8, with "top" for row g
// and "bottom" for row g + 8:
//   A     {top, bottom} at depths 2t and 2t + 1, then {top, bottom} at depths 2t + 8 and 2t + 9
//   B     column g at the same two pairs of depths
//   sums  top in columns 2t and 2t + 1, then bottom in the same
#pragma once

#include "backends/cuda/driver/ptx.cuh"

namespace isofuse::cuda {

struct alignas(16) Fragment {
  uint32_t pairs[4];
};

__device__ inline void Mma(const Fragment& a, uint32_t b0, uint32_t b1, float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

// A wide product multiplies each warp's 16 x 64 by a 64 x kColumns in shared memory, aligned to
// 1024 bytes. There a column takes 128 bytes, and its eight chunks of eight depths are shuffled so
// that neighbouring columns have the same chunk in different banks.
inline constexpr int kWideSteps = 4;
inline constexpr int kWideColumnBytes = 128;

__device__ inline int WideChunk(int column, int chunk) { return column * 8 + (chunk ^ column % 8); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kHasWideProducts = true;
#else
inline constexpr bool kHasWideProducts = false;
#endif

// The B operands of two steps for 8 columns: at first as each lane gives them to Mma, and after
// Arrange as a wide product reads them, in 64 shuffled bytes a column.
struct alignas(512) WideBlock {
  // By one whole warp, once all its lanes have read theirs.
  __device__ void Arrange(uint4 own) {
    const int column = Lane() % 8;
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
                     SharedAddress(&lanes[column * 4 + (Lane() / 8 ^ column / 2)])),
                 "r"(own.x), "r"(own.y), "r"(own.z), "r"(own.w)
                 : "memory");
  }

  uint4 lanes[kWarpSize];
};

// Keeps the work on these registers on its side of a wide product's beginning or end.
template <int kCount>
__device__ void Pin(float (&fours)[kCount][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kCount; ++i) asm volatile("" : "+f"(fours[i / 4][i % 4])::"memory");
}

// Four consecutive warps call Multiply together. The sums are those of four Mma calls on each 8
// columns, bit for bit, from zero unless `accumulate`.
template <int kColumns>
struct WideMma {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __device__ void Multiply(const Fragment (&a)[kWideSteps], const void* b, bool accumulate) {
    const uint64_t descriptor = Describe(b, 8 * kWideColumnBytes, kShuffle128);
    Issue<kWideSteps>(
        [&](int step) { Step(a[step], descriptor + 2 * step, accumulate || step > 0); });
    Await();
  }

  // Begins a product of `a` and the blocks [column / 8][step / 2] at `b`. Until Await,
  // nothing else may use the sums or change `a`.
  template <int kSteps>
  __device__ void Begin(Fragment (&a)[kSteps], const WideBlock* b, bool accumulate = false) {
    const uint64_t descriptor = Describe(b, kSteps / 2 * sizeof(WideBlock), kShuffle64);
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) asm volatile("" : "+r"(a[i / 4].pairs[i % 4]));
    Pin(sums);
    Issue<kSteps>([&](int step) {
      Step(a[step], descriptor + (step / 2 * sizeof(WideBlock) / 16 + step % 2 * 2),
           accumulate || step > 0);
    });
  }

  // The last kLater products that were begun may go on.
  template <int kLater = 0>
  __device__ void Await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
    Pin(sums);
  }

  enum Shuffle : uint64_t { kShuffle128 = 1, kShuffle64 = 2 };

  // The address and the way to the next 8 columns count in 16 bytes.
  __device__ static uint64_t Describe(const void* b, uint64_t stride_bytes, Shuffle shuffle) {
    return (SharedAddress(b) >> 4 & 0x3fff) | uint64_t{1} << 16 | stride_bytes / 16 << 32 |
           shuffle << 62;
  }

  template <int kSteps, typename TakeStep>
  __device__ static void Issue(TakeStep take_step) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kSteps; ++step) take_step(step);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // clang-format off
#define ISOFUSE_4(n) "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
#define ISOFUSE_16(n) ISOFUSE_4(n), ISOFUSE_4(n + 1), ISOFUSE_4(n + 2), ISOFUSE_4(n + 3)
#define ISOFUSE_WGMMA(shape, sum_names, a_and_b_names, flag_name, ...)                          \
  asm volatile("{.reg .pred add; setp.ne.b32 add, " flag_name ", 0;"                            \
               "wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 {" sum_names "}, "           \
               a_and_b_names ", add, 1, 1, 0;}"                                                 \
               : __VA_ARGS__                                                                    \
               : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "l"(b),    \
                 "r"(accumulate))
#define ISOFUSE_TO_15 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define ISOFUSE_TO_31 ISOFUSE_TO_15 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define ISOFUSE_TO_47 ISOFUSE_TO_31 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define ISOFUSE_TO_63 ISOFUSE_TO_47 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
  __device__ void Step(const Fragment& a, uint64_t b, int accumulate) {
    if constexpr (kColumns == 8) {
      ISOFUSE_WGMMA("m64n8k16", "%0,%1,%2,%3", "{%4,%5,%6,%7}, %8", "%9", ISOFUSE_4(0));
    } else if constexpr (kColumns == 32) {
      ISOFUSE_WGMMA("m64n32k16", ISOFUSE_TO_15, "{%16,%17,%18,%19}, %20", "%21", ISOFUSE_16(0));
    } else if constexpr (kColumns == 64) {
      ISOFUSE_WGMMA("m64n64k16", ISOFUSE_TO_31, "{%32,%33,%34,%35}, %36", "%37", ISOFUSE_16(0),
                    ISOFUSE_16(4));
    } else {
      ISOFUSE_WGMMA("m64n128k16", ISOFUSE_TO_63, "{%64,%65,%66,%67}, %68", "%69", ISOFUSE_16(0),
                    ISOFUSE_16(4), ISOFUSE_16(8), ISOFUSE_16(12));
    }
  }
  // clang-format on
#else
  __device__ void Multiply(const Fragment (&a)[kWideSteps], const void* b, bool accumulate) {
#pragma unroll
    for (int step = 0; step < kWideSteps; step += 2) {
      const uint32_t own = SharedAddress(b) + WideChunk(Lane() % 8, 2 * step + Lane() / 8) * 16;
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) {
        if (step == 0 && !accumulate) sums[n][0] = sums[n][1] = sums[n][2] = sums[n][3] = 0;
        uint4 pairs;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)
                     : "r"(own + n * 8 * kWideColumnBytes));
        Mma(a[step], pairs.x, pairs.y, sums[n]);
        Mma(a[step + 1], pairs.z, pairs.w, sums[n]);
      }
    }
  }

#endif

  float sums[kColumns / 8][4];
};

}  // namespace isofuse::cuda
