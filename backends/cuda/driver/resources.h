// The CUDA runtime's objects, with owners, and its errors as statuses.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>

#include "backends/contract/hooks.h"
#include "graph/arithmetic.h"
#include "graph/plan/plan.h"
#include "graph/status.h"

#define CUDA_TRY(call) RETURN_IF_ERROR(::isofuse::cuda::ToStatus((call), #call))

namespace isofuse::cuda {

absl::Status ToStatus(cudaError_t error, std::string_view call);

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

using DeviceMemory = Owned<std::byte*, cudaFree>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;  // Kernels can reach it too.
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Recording = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

absl::StatusOr<DeviceMemory> AllocateOnDevice(size_t bytes, const BackendHooks& hooks);
absl::StatusOr<PinnedMemory> AllocatePinned(size_t bytes, const BackendHooks& hooks);
absl::StatusOr<Stream> CreateStream();
absl::StatusOr<Event> CreateEvent(unsigned flags = cudaEventDisableTiming);

// Selects a device for the calling thread, and gives the application its own back afterwards.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int previous_ = 0;
};

// Hands out consecutive parts of a block of memory. Without a block, it only adds up their sizes.
class Region {
 public:
  explicit Region(std::byte* base = nullptr) : base_(base) {}

  template <typename T = std::byte>
  T* Take(size_t count) {
    const size_t offset = used_;
    used_ += RoundUp(count * sizeof(T), kBufferAlignment);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + offset);
  }

  size_t used() const { return used_; }

 private:
  std::byte* base_;
  size_t used_ = 0;
};

}  // namespace isofuse::cuda
