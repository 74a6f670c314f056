#include "backends/cuda/driver/conveyor.h"

#include <utility>

namespace isofuse::cuda {

Conveyor::~Conveyor() {
  if (copies_) cudaStreamSynchronize(copies_.get());
}

absl::Status Conveyor::Open() {
  ASSIGN_OR_RETURN(copies_, CreateStream());
  for (Window& window : windows_) {
    ASSIGN_OR_RETURN(window.filled, CreateEvent());
    ASSIGN_OR_RETURN(window.read, CreateEvent());
  }
  return absl::OkStatus();
}

absl::Status Conveyor::Run(std::span<const Launch> launches, std::span<const Delivery> deliveries,
                           size_t first, Stamp stamps) {
  // Each of these starts a chain, so no kernel reads ahead in a window that is still being filled.
  const auto run_until = [&](size_t end) {
    const size_t start = std::exchange(first, end);
    return launcher_.Run(launches.subspan(start, end - start), stamps ? stamps + start : nullptr);
  };
  for (const Delivery& delivery : deliveries) {
    if (delivery.first < first || delivery.end > launches.size()) continue;
    const auto& [from, to, bytes, index] = delivery.parcel;
    const Window& window = windows_[index];
    CUDA_TRY(cudaStreamWaitEvent(copies_.get(), window.read.get()));
    CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, copies_.get()));
    CUDA_TRY(cudaEventRecord(window.filled.get(), copies_.get()));
    delivered_bytes_ += bytes;
    RETURN_IF_ERROR(run_until(delivery.first));
    CUDA_TRY(cudaStreamWaitEvent(kernels_, window.filled.get()));
    RETURN_IF_ERROR(run_until(delivery.end));
    CUDA_TRY(cudaEventRecord(window.read.get(), kernels_));
  }
  return run_until(launches.size());
}

}  // namespace isofuse::cuda
