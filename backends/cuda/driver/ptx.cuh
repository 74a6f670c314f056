// Inline PTX, and what differs between GPU generations. Matrix products are in tensor_cores.cuh.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/driver/launch.h"

namespace isofuse::cuda {

#if __CUDA_ARCH__ >= 900
#define ISOFUSE_BULK_COPY 1
#endif

// From sm_120 on, a copy that might reach another block's memory becomes a system call, for whose
// stacks the driver takes gigabytes.
#if __CUDA_ARCH__ >= 1200
#define ISOFUSE_OWN_SHARED "shared::cta"
#else
#define ISOFUSE_OWN_SHARED "shared::cluster"
#endif

inline constexpr unsigned kAllLanes = ~0u;

__device__ inline int Lane() { return threadIdx.x % kWarpSize; }

// The shuffle tells the compiler that the result is uniform, so it can use uniform registers.
__device__ inline int Warp() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0); }

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline uint32_t DynamicSharedBytes() {
  uint32_t bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

// For a word that no longer changes: the compiler may move and merge these loads.
__device__ inline uint32_t LoadConstantShared(uint32_t address) {
  asm("ld.shared.u32 %0, [%0];" : "+r"(address));
  return address;
}

// The compiler then keeps the value as it is, where it would work it out again from its parts, or
// hoist what depends on it out of a loop.
__device__ inline int Opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <typename T>
__device__ T* Opaque(T* global) {
  asm volatile("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

// Calls visit(item) in one whole warp for each item. Neighbours go to different blocks.
template <typename Visit>
__device__ void ForEachInWarps(int items, Visit visit) {
  for (int item = Warp() * gridDim.x + blockIdx.x; item < items; item += gridDim.x * kWarps) {
    visit(item);
  }
}

__device__ inline uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// ---- Dependent launch ----

// Lets the next kernel start, up to its AwaitInputs.
__device__ inline void StartNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits for all earlier kernels. Before it, a kernel may only read what no kernel of this step
// writes. What earlier kernels wrote must not be read through __restrict__ or the read-only cache.
__device__ inline void AwaitInputs(Stamp stamp) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (stamp != nullptr && (threadIdx.x | blockIdx.x | blockIdx.y | blockIdx.z) == 0)
    *stamp = Nanoseconds();
}

// ---- Registers, which four consecutive warps give up or take together (sm_90a) ----

template <int kCount>
__device__ void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// ---- Asynchronous copies ----

// Orders the calling thread's earlier use of shared memory before later calls of CopyAsync, which
// may be carried out by another unit of the chip.
__device__ inline void FenceBeforeCopies([[maybe_unused]] bool wanted = true) {
#ifdef ISOFUSE_BULK_COPY
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p fence.proxy.async.shared::cta;}" ::"r"(int{wanted})
      : "memory");
#endif
}

class Barrier {
 public:
#ifdef ISOFUSE_BULK_COPY
  static constexpr int kArrivalsPerCopy = 1;
#else
  static constexpr int kArrivalsPerCopy = kWarpSize;
#endif

  __device__ uint32_t address() const { return SharedAddress(&state_); }

  __device__ void Init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ void Arrive() {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(address())
                 : "memory");
  }

  // Waits for the end of the phase with this parity.
  __device__ void Wait(uint32_t parity) const {
    asm volatile(
        "{.reg .pred done; RETRY:"
#ifdef ISOFUSE_BULK_COPY
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
#endif
        "@!done bra RETRY;}" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

// One lane copies 16 bytes, which count as its own writes after AwaitLaneCopies.
// It takes no eviction policy: with one, ptxas 13.0 can emit an illegal instruction.
__device__ inline void CopyLaneAsync(uint4* to, const uint4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(to)), "l"(from)
               : "memory");
}

__device__ inline void AwaitLaneCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// L2 eviction policies, as createpolicy encodes them for a fraction of 1.
enum class Reuse : uint64_t { kLikely = 0x1000000000000000, kNever = 0x12f0000000000000 };

// A whole warp copies `bytes`, a multiple of 16, from global to shared memory. `wanted` takes the
// place of a branch, which would keep the compiler from mixing this with the code around it.
__device__ inline void CopyAsync(void* to, const void* from, int bytes, Barrier& landed,
                                 [[maybe_unused]] Reuse reuse = Reuse::kLikely,
                                 bool wanted = true) {
#ifdef ISOFUSE_BULK_COPY
  asm volatile(
      "{.reg .pred leader; elect.sync _|leader, 0xffffffff;"
      "setp.ne.and.b32 leader, %5, 0, leader;"
      "@leader mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
      "@leader cp.async.bulk." ISOFUSE_OWN_SHARED
      ".global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1], %2, [%3], %4;}" ::"r"(SharedAddress(to)),
      "l"(from), "r"(bytes), "r"(landed.address()), "l"(static_cast<uint64_t>(reuse)),
      "r"(int{wanted})
      : "memory");
#else
  if (!wanted) return;
  for (int at = Lane() * 16; at < bytes; at += kWarpSize * 16) {
    CopyLaneAsync(static_cast<uint4*>(to) + at / 16, static_cast<const uint4*>(from) + at / 16);
  }
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(landed.address())
               : "memory");
#endif
}

// A whole warp asks for `bytes`, a multiple of 16, to be brought into L2.
__device__ inline void PrefetchToL2(const void* from, int bytes) {
#ifdef ISOFUSE_BULK_COPY
  asm volatile(
      "{.reg .pred leader; elect.sync _|leader, 0xffffffff;"
      "@leader cp.async.bulk.prefetch.L2.global [%0], %1;}" ::"l"(from),
      "r"(bytes));
#else
  for (int at = Lane() * 128; at < bytes; at += kWarpSize * 128) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const std::byte*>(from) + at));
  }
#endif
}

__device__ inline void PrefetchLine(const void* from) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(from));
}

// Keeps the line out of L1. This is __stcg, which clang does not declare.
__device__ inline void StoreInL2(float4* to, float4 value) {
  asm volatile("st.global.cg.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(to), "f"(value.x), "f"(value.y),
               "f"(value.z), "f"(value.w)
               : "memory");
}

// Marks the line for early eviction from L2. This is __stcs, which clang does not declare.
__device__ inline void StoreEvictFirst(float4* to, float4 value) {
  asm volatile("st.global.cs.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(to), "f"(value.x), "f"(value.y),
               "f"(value.z), "f"(value.w)
               : "memory");
}

// ---- Stores that stay predicated, where the compiler would branch around their operands ----

__device__ inline void StoreIf(bool wanted, float* to, float value) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2;}" ::"r"(int{wanted}),
      "l"(to), "f"(value));
}

__device__ inline void StoreIf(bool wanted, uint32_t* to, uint32_t value) {
  StoreIf(wanted, reinterpret_cast<float*>(to), __uint_as_float(value));
}

__device__ inline void StoreIf(bool wanted, uint16_t* to, uint16_t value) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2;}" ::"r"(int{wanted}),
      "l"(to), "h"(value));
}

__device__ inline void StoreSharedIf(bool wanted, uint4* to, uint4 value) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.shared.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
          int{wanted}),
      "r"(SharedAddress(to)), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
      : "memory");
}

// ---- Arithmetic ----

__device__ inline float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// One of eight bytes for each of the four low nibbles of `picks`. A nibble above 7 gives the sign
// of its byte, which __byte_perm cannot do.
__device__ inline uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t picks) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(picks));
  return low;
}

// start + factor * half `which` of `word`. As a dot product it runs beside shifts and PickBytes.
__device__ inline uint32_t AddHalf(uint32_t start, int8_t factor, uint32_t word, int which) {
  asm("dp2a.lo.u32.s32 %0, %1, %2, %0;"
      : "+r"(start)
      : "r"(word), "r"(static_cast<uint8_t>(factor) << 8 * which));
  return start;
}

// Hides a constant behind threadIdx.y, which is 0, or ptxas would move it into a register again for
// each use. A __constant__ variable would do too, but slows every launch from its module.
__device__ inline uint64_t InRegisters(uint64_t constant) {
  return constant ^ threadIdx.y ^ uint64_t { threadIdx.y } << 32;
}

__device__ inline uint32_t PickBytes(uint64_t bytes, uint32_t picks) {
  return PickBytes(bytes, bytes >> 32, picks);
}

__device__ inline half2 AsHalves(uint32_t bits) { return *reinterpret_cast<half2*>(&bits); }
__device__ inline uint32_t AsBits(half2 pair) { return *reinterpret_cast<uint32_t*>(&pair); }
__device__ inline uint32_t ToHalves(float low, float high) {
  return AsBits(__floats2half2_rn(low, high));
}

}  // namespace isofuse::cuda
