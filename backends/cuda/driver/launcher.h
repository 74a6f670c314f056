#pragma once

#include <span>
#include <unordered_map>

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/driver/resources.h"

namespace isofuse::cuda {

// Puts chains of kernels on a stream. The first of a chain waits for all work before it; where the
// device allows, each of the others starts while its predecessor is still running.
class Launcher {
 public:
  Launcher(const Hardware& hardware, cudaStream_t stream) : hardware_(hardware), stream_(stream) {}

  // `stamps` is null, or has room for one from each kernel.
  absl::Status Run(std::span<const Launch> chain, Stamp stamps = nullptr);

  // The same as a CUDA graph, which has not run yet.
  absl::StatusOr<Recording> Record(std::span<const Launch> chain, Stamp stamps = nullptr);

 private:
  // Gives the size of its static shared memory.
  absl::StatusOr<int> Configure(const void* kernel);

  Hardware hardware_;
  cudaStream_t stream_;
  std::unordered_map<const void*, int> static_shared_bytes_;
};

}  // namespace isofuse::cuda
