#include "backends/cuda/driver/resources.h"

#include "absl/strings/str_cat.h"

namespace isofuse::cuda {

absl::Status ToStatus(cudaError_t error, std::string_view call) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the application would find it there.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA: ", cudaGetErrorString(error), " in ",
                       std::string(call.substr(0, call.find('('))))};
}

absl::StatusOr<DeviceMemory> AllocateOnDevice(size_t bytes, const BackendHooks& hooks) {
  RETURN_IF_ERROR(hooks.before_allocation(bytes));
  void* memory = nullptr;
  absl::Status status = ToStatus(cudaMalloc(&memory, bytes), "cudaMalloc");
  if (status.ok()) return DeviceMemory(static_cast<std::byte*>(memory));
  if (!absl::IsResourceExhausted(status)) return status;
  size_t available = 0;
  size_t total = 0;
  CUDA_TRY(cudaMemGetInfo(&available, &total));
  return absl::ResourceExhaustedError(
      absl::StrCat("out of device memory: ", CeilDiv(bytes, 1'000'000), " MB are needed and ",
                   available / 1'000'000, " MB are free"));
}

absl::StatusOr<PinnedMemory> AllocatePinned(size_t bytes, const BackendHooks& hooks) {
  RETURN_IF_ERROR(hooks.before_allocation(bytes));
  void* memory = nullptr;
  const absl::Status status =
      ToStatus(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "cudaHostAlloc");
  if (status.ok()) return PinnedMemory(static_cast<std::byte*>(memory));
  return absl::ResourceExhaustedError(absl::StrCat("cannot pin ", CeilDiv(bytes, 1'000'000),
                                                   " MB of host memory: ", status.message()));
}

absl::StatusOr<Stream> CreateStream() {
  cudaStream_t stream = nullptr;
  CUDA_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

absl::StatusOr<Event> CreateEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  CUDA_TRY(cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

// A device that cannot be selected makes the next call fail, and that reports it.
DeviceScope::DeviceScope(int device) : device_(device) {
  cudaGetDevice(&previous_);
  cudaSetDevice(device);
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

}  // namespace isofuse::cuda
