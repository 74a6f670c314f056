#include "backends/cuda/cuda_backend.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_format.h"
#include "backends/cuda/driver/launcher.h"
#include "backends/cuda/kernels/probes.h"
#include "backends/cuda/lowering/support.h"
#include "backends/cuda/program.h"

namespace isofuse::cuda {
namespace {

constexpr int kOldestGeneration = 8;

DeviceDescription Describe(int index, const cudaDeviceProp& device) {
  return {.backend = "cuda",
          .index = index,
          .name = device.name,
          .memory_bytes = device.totalGlobalMem,
          .details = absl::StrFormat("compute capability %d.%d, %d multiprocessors", device.major,
                                     device.minor, device.multiProcessorCount),
          .unified_memory = device.integrated != 0};
}

absl::StatusOr<Hardware> Inspect(int index, const cudaDeviceProp& device) {
  cudaFuncAttributes compiled{};
  const cudaError_t found = cudaFuncGetAttributes(&compiled, MarkEnd().kernel);
  if (device.major < kOldestGeneration || found == cudaErrorNoKernelImageForDevice ||
      found == cudaErrorInvalidDeviceFunction) {
    return absl::UnavailableError(absl::StrFormat(
        "this build has no kernels for the %s (compute capability %d.%d; the least is %d.0)",
        device.name, device.major, device.minor, kOldestGeneration));
  }
  CUDA_TRY(found);
  Hardware hardware = {.device = index,
                       .multiprocessors = device.multiProcessorCount,
                       .max_shared_bytes = static_cast<int>(device.sharedMemPerBlockOptin),
                       .dependent_launch = compiled.ptxVersion >= 90,
                       .clusters = compiled.ptxVersion >= 90 && device.clusterLaunch != 0,
                       .wide_products = compiled.maxThreadsPerBlock == kWideProductsMark};
  auto half =
      static_cast<int>(device.sharedMemPerMultiprocessor / 2 - device.reservedSharedMemPerBlock);
  if (std::getenv("ISOFUSE_CUDA_LEAST_SHARED") != nullptr) {  // To test the paths of small GPUs.
    hardware.max_shared_bytes = Hardware::kLeastSharedBytes;
    half = 0;
  }
  const bool two_fit = hardware.dependent_launch && half >= Hardware::kLeastSharedBytes;
  hardware.resident_shared_bytes =
      two_fit ? half - Hardware::kSharedGranule : hardware.max_shared_bytes;
  return hardware;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(DeviceDescription device, Hardware hardware, BackendHooks hooks)
      : device_(std::move(device)), hardware_(hardware), hooks_(std::move(hooks)) {}

  const DeviceDescription& device() const override { return device_; }

  absl::Status Supports(const Graph& graph, const Op& op) const override {
    return CheckSupport(graph, op);
  }

  absl::StatusOr<Footprint> Measure(const Plan& plan) const override {
    return MeasureProgram(plan, hardware_);
  }

  absl::StatusOr<Footprint> FreeMemory() const override {
    const DeviceScope scope(hardware_.device);
    size_t available = 0;
    size_t total = 0;
    CUDA_TRY(cudaMemGetInfo(&available, &total));
    // On a device that shares the host's memory, that figure leaves out cached files.
    if (device_.unified_memory) available = total;
    return Footprint{available - std::min(available, kDriverReserve), SIZE_MAX};
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Plan& plan) override {
    for (const Op& op : plan.graph.ops) RETURN_IF_ERROR(Supports(plan.graph, op));
    return CompileProgram(plan, hardware_, hooks_);
  }

  absl::StatusOr<double> MeasureBandwidth() override {
    constexpr size_t kBytes = size_t{1} << 30;
    constexpr int kReads = 8;
    const DeviceScope scope(hardware_.device);
    ASSIGN_OR_RETURN(const DeviceMemory memory, AllocateOnDevice(kBytes, hooks_));
    ASSIGN_OR_RETURN(const Stream stream, CreateStream());
    ASSIGN_OR_RETURN(const Event start, CreateEvent(cudaEventDefault));
    ASSIGN_OR_RETURN(const Event end, CreateEvent(cudaEventDefault));
    CUDA_TRY(cudaMemsetAsync(memory.get(), 0, kBytes, stream.get()));
    auto* data = reinterpret_cast<uint4*>(memory.get());
    const Launch read = ReadMemory({data, kBytes / sizeof(uint4), data}, hardware_);
    Launcher launcher(hardware_, stream.get());
    for (int i = -1; i < kReads; ++i) {
      if (i == 0) CUDA_TRY(cudaEventRecord(start.get(), stream.get()));
      RETURN_IF_ERROR(launcher.Run({&read, 1}));
    }
    CUDA_TRY(cudaEventRecord(end.get(), stream.get()));
    CUDA_TRY(cudaEventSynchronize(end.get()));
    float milliseconds = 0;
    CUDA_TRY(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
    return 1e3 * kBytes * kReads / milliseconds;
  }

 private:
  DeviceDescription device_;
  Hardware hardware_;
  BackendHooks hooks_;
};

}  // namespace

absl::StatusOr<std::vector<DeviceDescription>> ListDevices() {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absl::UnavailableError(absl::StrFormat(
        "no CUDA device: %s", error == cudaErrorInsufficientDriver
                                  ? "the NVIDIA driver is missing or older than this build"
                                  : cudaGetErrorString(error)));
  }
  std::vector<DeviceDescription> devices;
  int newest = 0;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    CUDA_TRY(cudaGetDeviceProperties(&properties, index));
    devices.push_back(Describe(index, properties));
    newest = std::max(newest, properties.major);
  }
  if (newest < kOldestGeneration) {
    return absl::UnavailableError(
        absl::StrFormat("no CUDA device of compute capability %d.0 or more", kOldestGeneration));
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options) {
  cudaDeviceProp properties{};
  CUDA_TRY(cudaGetDeviceProperties(&properties, options.device));
  CUDA_TRY(cudaInitDevice(options.device, 0, 0));
  const DeviceScope scope(options.device);
  ASSIGN_OR_RETURN(const Hardware hardware, Inspect(options.device, properties));
  return std::make_unique<CudaBackend>(Describe(options.device, properties), hardware,
                                       options.hooks);
}

}  // namespace isofuse::cuda
