// Steps alternate between two flights. A step's tables travel on a stream of their own while the
// step before is still running, and its choices are written straight to the host, so the device
// never waits.
#include "backends/cuda/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backends/common/replay_cache.h"
#include "backends/cuda/driver/launcher.h"
#include "backends/cuda/kernels/probes.h"
#include "backends/cuda/lowering/lowering.h"
#include "backends/cuda/lowering/step_encoding.h"

namespace isofuse::cuda {
namespace {

// Larger steps with a prompt last long enough to hide their launches, and seldom repeat a shape.
constexpr int kMaxRecordedRows = 64;

struct Flight {
  PinnedMemory host_tables;
  PinnedMemory choices;
  PinnedMemory alternatives;
  PinnedMemory faults;
  std::byte* tables = nullptr;
  Event sent;
  Event done;
  StepBinding binding;
  ReplayCache<StepShape, Recording> recordings;
};

// Only one step has adjustments at a time.
struct AdjustmentMemory {
  PinnedMemory host;  // It grows as needed.
  size_t host_bytes = 0;
  std::byte* device = nullptr;
  size_t device_bytes = 0;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(const Plan& plan, const Hardware& hardware, const BackendHooks& hooks, Stream stream,
              Stream table_stream)
      : plan_(plan),
        hardware_(hardware),
        hooks_(hooks),
        stream_(std::move(stream)),
        table_stream_(std::move(table_stream)),
        launcher_(hardware, stream_.get()),
        conveyor_(launcher_, stream_.get()),
        weights_(plan),
        table_bytes_(MaxEncodedBytes(plan)),
        most_rows_(MostRows(plan)),
        samples_(std::ranges::any_of(
            plan.graph.ops, [](const Op& op) { return std::holds_alternative<ops::Sample>(op); })) {
  }

  ~CudaProgram() override {
    if (!stream_) return;  // It was only measured.
    cudaStreamSynchronize(table_stream_.get());
    cudaStreamSynchronize(stream_.get());
  }

  // What Prepare takes.
  Footprint Measure() {
    scratch_bytes_ = Lower(plan_, hardware_, weights_, {}, {LargestShape(plan_)}).scratch_bytes;
    return Divide(Region(), Region());
  }

  absl::Status Prepare() {
    // Kernels index activations with 32 bits.
    if (plan_.arena_bytes / sizeof(float) > INT32_MAX)
      return absl::InvalidArgumentError("a step's activations must be under 8 GiB");
    const Footprint footprint = Measure();
    peak_bytes_ = footprint.device_bytes;
    ASSIGN_OR_RETURN(memory_, AllocateOnDevice(peak_bytes_, hooks_));
    if (footprint.host_bytes > 0) {
      ASSIGN_OR_RETURN(overflow_, AllocatePinned(footprint.host_bytes, hooks_));
    }
    Divide(Region(memory_.get()), Region(overflow_.get()));
    if (weights_.has_parcels()) RETURN_IF_ERROR(conveyor_.Open());
    for (Flight& flight : flights_) {
      ASSIGN_OR_RETURN(flight.host_tables,
                       AllocatePinned(FlatGroups(plan_) * table_bytes_, hooks_));
      ASSIGN_OR_RETURN(flight.faults, AllocatePinned(most_rows_ * sizeof(uint32_t), hooks_));
      std::ranges::fill(FaultsOf(flight), 0);
      ASSIGN_OR_RETURN(flight.choices,
                       AllocatePinned((plan_.limits.outputs + 1) * sizeof(Choice), hooks_));
      ASSIGN_OR_RETURN(
          flight.alternatives,
          AllocatePinned((plan_.limits.outputs + 1) * kMaxAlternatives * sizeof(RankedToken),
                         hooks_));
      ASSIGN_OR_RETURN(flight.sent, CreateEvent());
      ASSIGN_OR_RETURN(flight.done, CreateEvent());
    }
    RETURN_IF_ERROR(weights_.Upload(hardware_, hooks_, stream_.get(), storage_.arena));
    const std::vector<TokenRow> fixed_rows = FixedRowTable(static_cast<int>(most_rows_));
    return Copy({{storage_.fixed_rows, fixed_rows.data(), most_rows_ * sizeof(TokenRow)}});
  }

  absl::Status Submit(const Step& step) override {
    const DeviceScope scope(hardware_.device);
    ASSIGN_OR_RETURN(StepBinding binding, SendTables(step));
    Flight& flight = next_flight();
    flight.binding = binding;
    if (step.adjusted) {
      binding.shape.sampling = {};
      binding.shape.part = StepPart::kBeforeSampling;
    }
    ASSIGN_OR_RETURN(const cudaGraphExec_t recording, RecordingFor(binding, flight));
    if (recording != nullptr) {
      CUDA_TRY(cudaGraphLaunch(recording, stream_.get()));
    } else {
      RETURN_IF_ERROR(LowerAndRun(binding));
    }
    CUDA_TRY(cudaEventRecord(flight.done.get(), stream_.get()));
    ++submitted_;
    return absl::OkStatus();
  }

  // The adjustments travel, and their few kernels are launched, while the forward pass runs.
  absl::Status Adjust(std::span<const Adjustment> adjustments) override {
    const DeviceScope scope(hardware_.device);
    Flight& flight = flights_[awaited_ % flights_.size()];
    StepBinding& binding = flight.binding;
    binding.shape.part = StepPart::kFromSampling;
    ASSIGN_OR_RETURN(binding.adjustments, SendAdjustments(adjustments, flight));
    RETURN_IF_ERROR(LowerAndRun(binding));
    CUDA_TRY(cudaEventRecord(flight.done.get(), stream_.get()));
    return absl::OkStatus();
  }

  absl::StatusOr<StepResult> Wait() override {
    if (awaited_ == submitted_) return absl::FailedPreconditionError("no step is in flight");
    const Flight& flight = flights_[awaited_++ % flights_.size()];
    CUDA_TRY(cudaEventSynchronize(flight.done.get()));
    const StepBinding& step = flight.binding;
    const int choices = samples_ ? step.shape.outputs : 0;
    const int alternatives = step.shape.sampling.alternatives ? choices * kMaxAlternatives : 0;
    return StepResult{std::vector(step.choices, step.choices + choices),
                      TakeFaults(FaultsOf(flight)),
                      std::vector(step.alternatives, step.alternatives + alternatives)};
  }

  absl::Status Discard() override {
    const DeviceScope scope(hardware_.device);
    CUDA_TRY(cudaStreamSynchronize(table_stream_.get()));
    CUDA_TRY(cudaStreamSynchronize(stream_.get()));
    awaited_ = submitted_;
    for (const Flight& flight : flights_) std::ranges::fill(FaultsOf(flight), 0);
    return absl::OkStatus();
  }

  absl::Status Upload(size_t offset, std::span<const std::byte> bytes) override {
    return Copy({{storage_.arena + offset, bytes.data(), bytes.size()}});
  }

  absl::Status Download(size_t offset, std::span<std::byte> bytes) override {
    return Copy({{bytes.data(), storage_.arena + offset, bytes.size()}});
  }

  absl::Status UploadPage(int group, PageId page, std::span<const std::byte> bytes) override {
    std::vector<Transfer> transfers;
    ForEachValue(group, page, [&](void* cached, size_t at, size_t size) {
      transfers.push_back({cached, &bytes[at], size});
    });
    return Copy(transfers);
  }

  absl::Status DownloadPage(int group, PageId page, std::span<std::byte> bytes) override {
    std::vector<Transfer> transfers;
    ForEachValue(group, page, [&](void* cached, size_t at, size_t size) {
      transfers.push_back({&bytes[at], cached, size});
    });
    return Copy(transfers);
  }

  // Events between the kernels would undo their overlap. So each kernel notes when its inputs were
  // ready, and is charged the time until the next one's were.
  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& step) override {
    constexpr int kRuns = 8;
    const DeviceScope scope(hardware_.device);
    ASSIGN_OR_RETURN(const StepBinding binding, SendTables(step));
    Chain chain = ChainFor(binding);
    const auto run_some = [&](size_t first, size_t end) {
      return conveyor_.Run(std::span(chain.launches).first(end), chain.deliveries, first);
    };
    ASSIGN_OR_RETURN(std::vector<KernelProfile> kernels,
                     DescribeLaunches(chain.origins, plan_, step, *this, run_some));
    chain.launches.push_back(MarkEnd());
    std::vector<uint64_t> stamps(chain.launches.size());
    const size_t bytes = stamps.size() * sizeof(uint64_t);
    ASSIGN_OR_RETURN(const DeviceMemory memory, AllocateOnDevice(bytes, hooks_));
    const auto stamped = reinterpret_cast<Stamp>(memory.get());
    Recording recording;
    if (!weights_.has_parcels()) {
      ASSIGN_OR_RETURN(recording, launcher_.Record(chain.launches, stamped));
    }
    const auto run_all = [&] {
      return recording
                 ? ToStatus(cudaGraphLaunch(recording.get(), stream_.get()), "cudaGraphLaunch")
                 : conveyor_.Run(chain.launches, chain.deliveries, 0, stamped);
    };
    for (int run = 0; run < kRuns; ++run) {
      // The second of two runs finds the device as a step in a stream of steps does.
      RETURN_IF_ERROR(run_all());
      RETURN_IF_ERROR(run_all());
      RETURN_IF_ERROR(Copy({{stamps.data(), memory.get(), bytes}}));
      for (size_t i = 0; i < kernels.size(); ++i) {
        kernels[i].seconds +=
            static_cast<double>(static_cast<int64_t>(stamps[i + 1] - stamps[i])) * 1e-9 / kRuns;
      }
    }
    RETURN_IF_ERROR(Discard());
    return kernels;
  }

  size_t peak_bytes() const override { return peak_bytes_; }

  size_t fetched_bytes() const override {
    return conveyor_.delivered_bytes() + weights_.fetched_expert_bytes();
  }

 private:
  struct Transfer {
    void* to;
    const void* from;
    size_t bytes;
  };

  // Everything lies in one allocation, so a model either fits or is refused with its whole size.
  Footprint Divide(Region region, Region host) {
    weights_.Place(region, host);
    // Weights arrive through all that follows them, since no step has begun.
    Region loading = region;
    loading.Take(weights_.upload_bytes());
    storage_.arena = region.Take(plan_.arena_bytes);
    storage_.scratch = region.Take(scratch_bytes_);
    storage_.fixed_rows = region.Take<TokenRow>(most_rows_);
    storage_.chosen = region.Take<TokenId>(plan_.limits.outputs);
    adjustments_.device_bytes = AdjustmentRoom(plan_);
    adjustments_.device = region.Take(adjustments_.device_bytes);
    for (Flight& flight : flights_) flight.tables = region.Take(FlatGroups(plan_) * table_bytes_);
    for (const StateGroup& group : plan_.groups) {
      for (const ValueId value : group.values)
        storage_.state[value] = region.Take(group.pages * PageBytes(plan_.graph[value].shape));
    }
    return {std::max(region.used(), loading.used()), host.used()};
  }

  // Calls visit(a value's page, its offset in the page of the whole group, its size).
  void ForEachValue(int group, PageId page, auto visit) const {
    size_t offset = 0;
    for (const ValueId value : plan_.groups[group].values) {
      const size_t bytes = PageBytes(plan_.graph[value].shape);
      visit(storage_.state.at(value) + page * bytes, offset, bytes);
      offset += bytes;
    }
  }

  std::span<uint32_t> FaultsOf(const Flight& flight) const {
    return {reinterpret_cast<uint32_t*>(flight.faults.get()), most_rows_};
  }

  absl::Status Copy(const std::vector<Transfer>& transfers) const {
    const DeviceScope scope(hardware_.device);
    for (const auto& [to, from, bytes] : transfers) {
      CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
    }
    CUDA_TRY(cudaStreamSynchronize(stream_.get()));
    return absl::OkStatus();
  }

  Flight& next_flight() { return flights_[submitted_ % flights_.size()]; }

  absl::StatusOr<StepBinding> SendTables(const Step& step) {
    if (submitted_ - awaited_ == flights_.size())
      return absl::FailedPreconditionError("too many steps are in flight");
    const Flight& flight = next_flight();
    StepBinding binding = {
        .shape = {StepSize::Of(step), {}, SamplingShape::Of(step)},
        .choices = reinterpret_cast<Choice*>(flight.choices.get()),
        .alternatives = reinterpret_cast<RankedToken*>(flight.alternatives.get())};
    for (int group = 0; group < FlatGroups(plan_); ++group) {
      std::byte* from = flight.host_tables.get() + group * table_bytes_;
      std::byte* to = flight.tables + group * table_bytes_;
      const auto [shape, bytes] = EncodeGroup(step, plan_, group, from);
      CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, table_stream_.get()));
      binding.shape.groups.push_back(shape);
      binding.tables.emplace_back(TablesIn(to, shape)).faults = FaultsOf(flight).data();
    }
    RETURN_IF_ERROR(AwaitTables(flight));
    return binding;
  }

  // Holds later kernels back until all that has been sent is there.
  absl::Status AwaitTables(const Flight& flight) {
    CUDA_TRY(cudaEventRecord(flight.sent.get(), table_stream_.get()));
    CUDA_TRY(cudaStreamWaitEvent(stream_.get(), flight.sent.get()));
    return absl::OkStatus();
  }

  absl::StatusOr<const uint32_t*> SendAdjustments(std::span<const Adjustment> adjustments,
                                                  const Flight& flight) {
    auto& [host, host_bytes, device, device_bytes] = adjustments_;
    const int vocabulary = SampledVocabulary(plan_.graph, flight.binding.shape);
    const size_t bytes = PackedWords(adjustments, vocabulary) * sizeof(uint32_t);
    if (bytes > host_bytes) {
      // Freeing waits for the device, so begin with enough for one long sequence.
      const size_t larger = std::max(std::bit_ceil(bytes), size_t{1} << 20);
      ASSIGN_OR_RETURN(host, AllocatePinned(larger, hooks_));
      host_bytes = larger;
    }
    auto* const words = reinterpret_cast<uint32_t*>(host.get());
    Pack(adjustments, vocabulary, words);
    if (bytes > device_bytes) return words;
    CUDA_TRY(cudaMemcpyAsync(device, words, bytes, cudaMemcpyHostToDevice, table_stream_.get()));
    RETURN_IF_ERROR(AwaitTables(flight));
    return reinterpret_cast<const uint32_t*>(device);
  }

  Chain ChainFor(const StepBinding& binding) {
    return Lower(plan_, hardware_, weights_, storage_, binding);
  }

  // In ever longer stretches, so that the device works while the host lowers the rest.
  absl::Status LowerAndRun(const StepBinding& binding) {
    Chain chain;
    std::span<const Op> left = OpsOf(plan_.graph, binding.shape, binding.shape.part);
    for (size_t count = 8; !left.empty(); count *= 3) {
      const size_t launched = chain.launches.size();
      const std::span<const Op> ops = left.first(std::min(count, left.size()));
      Lower(ops, plan_, hardware_, weights_, storage_, binding, chain);
      RETURN_IF_ERROR(conveyor_.Run(chain.launches, chain.deliveries, launched));
      left = left.subspan(ops.size());
    }
    return absl::OkStatus();
  }

  // Null if the step should be launched kernel by kernel.
  absl::StatusOr<cudaGraphExec_t> RecordingFor(const StepBinding& binding, Flight& flight) {
    if (binding.shape.rows > std::max(kMaxRecordedRows, binding.shape.outputs)) return nullptr;
    // A recording would keep copies from starting before their step does.
    if (weights_.has_parcels()) return nullptr;
    auto& [shape, uses, recording] = flight.recordings.Use(binding.shape);
    if (uses == 1) return nullptr;  // It may never come again.
    if (!recording) {
      ASSIGN_OR_RETURN(recording, launcher_.Record(ChainFor(binding).launches));
    }
    return recording->get();
  }

  const Plan& plan_;
  Hardware hardware_;
  const BackendHooks& hooks_;
  Stream stream_;
  Stream table_stream_;
  Launcher launcher_;
  DeviceMemory memory_;
  PinnedMemory overflow_;  // The weights that are not on the device.
  Conveyor conveyor_;
  Weights weights_;
  size_t table_bytes_;  // For one group.
  size_t most_rows_;
  size_t scratch_bytes_ = 0;
  Storage storage_;
  std::array<Flight, kMaxStepsInFlight> flights_;
  AdjustmentMemory adjustments_;
  bool samples_;
  size_t submitted_ = 0;
  size_t awaited_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace

Footprint MeasureProgram(const Plan& plan, const Hardware& hardware) {
  const BackendHooks unused;
  return CudaProgram(plan, hardware, unused, Stream(), Stream()).Measure();
}

absl::StatusOr<std::unique_ptr<Program>> CompileProgram(const Plan& plan, const Hardware& hardware,
                                                        const BackendHooks& hooks) {
  const DeviceScope scope(hardware.device);
  ASSIGN_OR_RETURN(Stream stream, CreateStream());
  ASSIGN_OR_RETURN(Stream table_stream, CreateStream());
  auto program = std::make_unique<CudaProgram>(plan, hardware, hooks, std::move(stream),
                                               std::move(table_stream));
  RETURN_IF_ERROR(program->Prepare());
  return program;
}

}  // namespace isofuse::cuda
