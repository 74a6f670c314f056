#include "backends/cpu/cpu_backend.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/cpu/driver/instruction_set.h"
#include "backends/cpu/kernels/attention_math.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/lowering/workspace.h"
#include "backends/cpu/program.h"

namespace isofuse::cpu {
namespace {

constexpr int kMaxThreads = 1024;

int UsableCores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : std::thread::hardware_concurrency();
  // A container may see every core and yet have time on only a few.
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, CeilDiv(quota, period));
  }
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

DeviceDescription Describe(int threads) {
  return {.backend = "cpu",
          .name = ProcessorName(),
          .memory_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
          .details = absl::StrCat(std::string(CurrentInstructionSet().name), ", ", threads,
                                  threads == 1 ? " thread" : " threads"),
          .unified_memory = true};
}

absl::Status CheckHeadSize(int size) {
  if (size <= kMaxHeadSize) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the CPU fuses heads of up to ", kMaxHeadSize, ", not ", size));
}

// Without experts or heads, any stages but a mix run in any order.
absl::Status CheckProduct(const Graph& graph, const ops::Product& op) {
  namespace stage = ops::stage;
  const auto follows = [&](const ops::Part& part) {
    if (op.experts) {
      return op.gated()
                 ? part.Follows<stage::Bias, stage::Activate, stage::Gate>()
                 : op.parts.size() == 1 &&
                       (part.Follows<stage::Bias>() || part.Find<stage::Mix>() != nullptr) &&
                       part.Follows<stage::Bias, stage::Mix, stage::Residual, stage::Squares>();
    }
    if (part.Find<stage::Mix>() || (part.Find<stage::Gate>() && !op.gated())) return false;
    return !op.has_heads() || (!op.input.outputs_only && !part.Find<stage::Squares>());
  };
  if (!std::ranges::all_of(op.parts, follows)) {
    return absl::UnimplementedError("the CPU cannot run " + NameOf(op) + " as one op");
  }
  return CheckHeadSize(graph.head_size(op));
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, BackendHooks hooks)
      : threads_(threads), hooks_(std::move(hooks)), device_(Describe(threads)) {}

  const DeviceDescription& device() const override { return device_; }

  absl::Status Supports(const Graph& graph, const Op& op) const override {
    if (const auto* attention = std::get_if<ops::Attention>(&op)) {
      return CheckHeadSize(graph.cache(attention->key_cache).head_size);
    }
    const auto* product = std::get_if<ops::Product>(&op);
    return product ? CheckProduct(graph, *product) : absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Plan& plan) override {
    for (const Op& op : plan.graph.ops) RETURN_IF_ERROR(Supports(plan.graph, op));
    return MakeProgram(plan, threads_, hooks_);
  }

  // Streams an F32 matrix, which takes next to no arithmetic, far larger than the caches.
  absl::StatusOr<double> MeasureBandwidth() override {
    constexpr int kDepth = 2048;
    constexpr int kTasks = 256;
    constexpr size_t kBytes = sizeof(float) * kDepth * kTaskColumns * kTasks;
    ASSIGN_OR_RETURN(const std::unique_ptr<ThreadPool> pool, ThreadPool::Create(threads_));
    ASSIGN_OR_RETURN(const LazyMemory memory,
                     LazyMemory::Reserve(kBytes, "measuring bandwidth", hooks_));
    std::fill_n(memory.at(), kBytes, std::byte{0});
    const Weight weight = {
        .rows = kTaskColumns * kTasks, .columns = kDepth, .data = {memory.at(), kBytes}};
    std::array<DenseUnit, kDepth / portable::kDenseUnit> zeros = {};
    const Operand input = {reinterpret_cast<std::byte*>(zeros.data()), Rounding::kShort, 1};
    double best = 0;
    for (int pass = 0; pass < 3; ++pass) {
      const auto start = std::chrono::steady_clock::now();
      pool->Run(kTasks, [&](int task, int /*thread*/) {
        alignas(kCacheLine) float sums[kTaskColumns];
        DotProducts(input, weight, task * kTaskColumns, {sums, 1, kTaskColumns});
      });
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      best = std::max(best, kBytes / elapsed.count());
    }
    return best;
  }

 private:
  int threads_;
  BackendHooks hooks_;
  DeviceDescription device_;
};

}  // namespace

absl::StatusOr<std::vector<DeviceDescription>> ListDevices() {
  RETURN_IF_ERROR(UseRequestedInstructionSet());
  return std::vector{Describe(UsableCores())};
}

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return absl::InvalidArgumentError(
        absl::StrCat("threads must be from 0 to ", kMaxThreads, ", not ", options.threads));
  }
  RETURN_IF_ERROR(UseRequestedInstructionSet());
  return std::make_unique<CpuBackend>(options.threads == 0 ? UsableCores() : options.threads,
                                      options.hooks);
}

}  // namespace isofuse::cpu
