// Blocks of a cluster run together and can write to each other's shared memory. Only sm_90 and
// later have clusters: see Hardware::clusters.
#pragma once

#include "backends/cuda/driver/ptx.cuh"

namespace isofuse::cuda {

// Counts the bytes that other blocks have sent to this one. Unlike a barrier over the cluster, it
// needs no fence over device memory.
class Mailbox {
 public:
  // Every thread of the cluster calls this before any sends.
  __device__ void Open([[maybe_unused]] int expected_bytes) {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) {
      delivered_.Init(1);
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
          "fence.mbarrier_init.release.cluster;" ::"r"(delivered_.address()),
          "r"(expected_bytes)
          : "memory");
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                     : "memory");
#endif
  }

  // `to` is where the value would go in the sender's own shared memory.
  __device__ void Send([[maybe_unused]] int block, [[maybe_unused]] float4* to,
                       [[maybe_unused]] float4 value) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .b32 to, box;"
        "mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 box, %1, %2;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
        " [to], {%3, %4, %5, %6}, [box];}" ::"r"(SharedAddress(to)),
        "r"(delivered_.address()), "r"(block), "f"(value.x), "f"(value.y), "f"(value.z),
        "f"(value.w)
        : "memory");
#endif
  }

  __device__ void AwaitAll() const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .pred done; RETRY:"
        "mbarrier.try_wait.parity.acquire.cluster.shared.b64 done, [%0], 0;"
        "@!done bra RETRY;}" ::"r"(delivered_.address())
        : "memory");
#endif
  }

 private:
  Barrier delivered_;
};

}  // namespace isofuse::cuda
