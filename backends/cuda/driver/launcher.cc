#include "backends/cuda/driver/launcher.h"

#include <algorithm>
#include <array>

namespace isofuse::cuda {

absl::Status Launcher::Run(std::span<const Launch> chain, Stamp stamps) {
  for (size_t i = 0; i < chain.size(); ++i) {
    const Launch& launch = chain[i];
    ASSIGN_OR_RETURN(const int static_bytes, Configure(launch.kernel));
    std::array<cudaLaunchAttribute, 2> attributes = {};
    unsigned used = 0;
    if (hardware_.dependent_launch && i > 0) {
      attributes[used++] = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                            .val = {.programmaticStreamSerializationAllowed = 1}};
    }
    if (launch.cluster_height > 1) {
      attributes[used++] = {
          .id = cudaLaunchAttributeClusterDimension,
          .val = {.clusterDim = {1, static_cast<unsigned>(launch.cluster_height), 1}}};
    }
    const cudaLaunchConfig_t config = {
        .gridDim = launch.grid,
        .blockDim = dim3(launch.threads),
        .dynamicSmemBytes = static_cast<size_t>(std::max(launch.shared_bytes - static_bytes, 0)),
        .stream = stream_,
        .attrs = attributes.data(),
        .numAttrs = used};
    Stamp stamp = stamps == nullptr ? nullptr : stamps + i;
    std::array<void*, 2> arguments = {const_cast<std::byte*>(launch.params.data()),
                                      static_cast<void*>(&stamp)};
    CUDA_TRY(cudaLaunchKernelExC(&config, launch.kernel, arguments.data()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Recording> Launcher::Record(std::span<const Launch> chain, Stamp stamps) {
  for (const Launch& launch : chain) RETURN_IF_ERROR(Configure(launch.kernel).status());
  CUDA_TRY(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
  const absl::Status launched = Run(chain, stamps);
  cudaGraph_t captured = nullptr;
  const absl::Status ended =
      ToStatus(cudaStreamEndCapture(stream_, &captured), "cudaStreamEndCapture");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  RETURN_IF_ERROR(launched);
  RETURN_IF_ERROR(ended);
  cudaGraphExec_t recording = nullptr;
  CUDA_TRY(cudaGraphInstantiate(&recording, graph.get()));
  return Recording(recording);
}

// Kernels can only overlap on a multiprocessor if they divide its L1 and shared memory alike.
absl::StatusOr<int> Launcher::Configure(const void* kernel) {
  if (const auto known = static_shared_bytes_.find(kernel); known != static_shared_bytes_.end())
    return known->second;
  cudaFuncAttributes compiled{};
  CUDA_TRY(cudaFuncGetAttributes(&compiled, kernel));
  const auto static_bytes = static_cast<int>(compiled.sharedSizeBytes);
  CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                hardware_.max_shared_bytes - static_bytes));
  CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                cudaSharedmemCarveoutMaxShared));
  return static_shared_bytes_[kernel] = static_bytes;
}

}  // namespace isofuse::cuda
