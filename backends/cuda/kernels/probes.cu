#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/kernels/probes.h"

namespace isofuse::cuda {
namespace {

__global__ void __launch_bounds__(kThreads) Read(const __grid_constant__ ReadParams p, Stamp) {
  uint32_t bits = 0;
#pragma unroll 8
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < p.count; i += gridDim.x * kThreads) {
    const uint4 four = __ldcs(p.data + i);
    bits |= four.x | four.y | four.z | four.w;
  }
  if (bits != 0) p.sink->x = bits;  // Never, but the compiler cannot know.
}

__global__ void __launch_bounds__(kHasWideProducts ? kWideProductsMark : kWarpSize)
    End(int, Stamp stamp) {
  AwaitInputs(stamp);
}

}  // namespace

Launch ReadMemory(const ReadParams& params, const Hardware& hardware) {
  return {Read, params, dim3(hardware.multiprocessors * 8)};
}

Launch MarkEnd() { return {End, 0, dim3(1), kWarpSize}; }

}  // namespace isofuse::cuda
