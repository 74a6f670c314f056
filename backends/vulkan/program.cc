#include "backends/vulkan/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <map>
#include <variant>

#include "backends/common/replay_cache.h"
#include "backends/vulkan/lowering/lowering.h"
#include "backends/vulkan/measurements.h"
#include "backends/vulkan/portable_pages.h"
#include "backends/vulkan/tuning.h"

namespace isofuse::vulkan {
namespace {

class VulkanProgram final : public Program {
 public:
  VulkanProgram(const Plan& plan, const Context& context, CommandStream stream)
      : plan_(plan),
        context_(context),
        settings_(TunedSettings(context, plan.graph)),
        samples_(std::ranges::any_of(
            plan.graph.ops, [](const Op& op) { return std::holds_alternative<ops::Sample>(op); })),
        stream_(std::move(stream)),
        memory_(stream_, context.hooks, settings_.mapped, Footprint::Of(plan).device_bytes),
        resources_(plan, Packing::For(settings_), memory_, context.hooks) {}

  ~VulkanProgram() override { stream_.Drain().IgnoreError(); }

  // Learns what Load will ask for. The program is of no other use afterwards.
  absl::StatusOr<Footprint> Rehearse() {
    memory_.Rehearse();
    RETURN_IF_ERROR(LowerLargest());
    return memory_.rehearsed_bytes();
  }

  // All memory is taken first, so that a lack of it shows at once.
  absl::Status Load(const VulkanProgram& rehearsed) {
    RETURN_IF_ERROR(memory_.Reserve(rehearsed.memory_));
    RETURN_IF_ERROR(LowerLargest());
    return Discard();
  }

  absl::Status Submit(const Step& step) override {
    if (in_flight_.size() == kMaxStepsInFlight) {
      return absl::FailedPreconditionError("too many steps are in flight");
    }
    Slot& slot = slots_[submitted_ % slots_.size()];
    ASSIGN_OR_RETURN(const StepShape shape, Post(step, slot));
    StepShape first = shape;
    if (step.adjusted) {
      first.sampling = {};
      first.part = StepPart::kBeforeSampling;
    }
    ASSIGN_OR_RETURN(const Ticket ticket, Replay(first, slot));
    in_flight_.push_back({ticket, &slot, shape});
    ++submitted_;
    return absl::OkStatus();
  }

  // Each size of adjustments has memory of its own, so that recordings stay valid.
  absl::Status Adjust(std::span<const Adjustment> adjustments) override {
    constexpr size_t kLeastBytes = size_t{4} << 10;
    auto& [ticket, slot, shape] = in_flight_.front();
    const int vocabulary = SampledVocabulary(plan_.graph, shape.size);
    const size_t bytes = PackedWords(adjustments, vocabulary) * sizeof(uint);
    shape.part = StepPart::kFromSampling;
    shape.adjustment_bytes = std::max(std::bit_ceil(bytes), kLeastBytes);
    Region& memory = adjustments_[shape.adjustment_bytes];
    if (memory.address == 0) {
      ASSIGN_OR_RETURN(memory, memory_.AllocateOnHost(shape.adjustment_bytes));
    }
    Pack(adjustments, vocabulary, reinterpret_cast<uint*>(memory.mapped));
    slot->mailbox.adjustments = memory;
    ASSIGN_OR_RETURN(ticket, Replay(shape, *slot));
    return absl::OkStatus();
  }

  absl::StatusOr<StepResult> Wait() override {
    if (in_flight_.empty()) return absl::FailedPreconditionError("no step is in flight");
    const auto [ticket, slot, shape] = in_flight_.front();
    in_flight_.pop_front();
    RETURN_IF_ERROR(context_.device->Wait(ticket));
    const Mailbox& mailbox = slot->mailbox;
    const auto* choices = reinterpret_cast<const Choice*>(mailbox.choices.mapped);
    const auto* ranked = reinterpret_cast<const RankedToken*>(mailbox.alternatives.mapped);
    const int outputs = samples_ ? shape.size.outputs : 0;
    const int alternatives = shape.sampling.alternatives ? outputs * kMaxAlternatives : 0;
    return StepResult{std::vector(choices, choices + outputs), TakeFaults(FaultsIn(mailbox)),
                      std::vector(ranked, ranked + alternatives)};
  }

  absl::Status Discard() override {
    RETURN_IF_ERROR(stream_.Drain());
    in_flight_.clear();
    for (const Slot& slot : slots_) std::ranges::fill(FaultsIn(slot.mailbox), 0);
    return absl::OkStatus();
  }

  absl::Status Upload(size_t offset, std::span<const std::byte> bytes) override {
    ASSIGN_OR_RETURN(const Region arena, resources_.Arena());
    RETURN_IF_ERROR(memory_.Write(arena.Part(offset, bytes.size()), bytes));
    return memory_.Flush();
  }

  absl::Status Download(size_t offset, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const Region arena, resources_.Arena());
    return memory_.Read(std::array{arena.Part(offset, bytes.size())}, bytes);
  }

  absl::Status UploadPage(int group, PageId page, std::span<const std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::vector<Region> parts, PartsOf(group, page));
    std::vector<std::byte> converted;
    if (!settings_.matrices) {
      converted.assign(bytes.begin(), bytes.end());
      ConvertPage(plan_, group, PageLayout::kShaders, converted);
      bytes = converted;
    }
    for (const Region& part : parts) {
      RETURN_IF_ERROR(memory_.Write(part, bytes.first(part.bytes)));
      bytes = bytes.subspan(part.bytes);
    }
    return memory_.Flush();
  }

  absl::Status DownloadPage(int group, PageId page, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::vector<Region> parts, PartsOf(group, page));
    RETURN_IF_ERROR(memory_.Read(parts, bytes));
    if (!settings_.matrices) ConvertPage(plan_, group, PageLayout::kPortable, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& step) override {
    ASSIGN_OR_RETURN(const StepShape shape, Post(step, slots_[0]));
    ASSIGN_OR_RETURN(const std::vector<Launch> launches, LaunchesOf(shape, slots_[0]));
    const auto time = [&](size_t first, size_t end) {
      return TimeLaunches(stream_, *context_.pipelines,
                          std::span(launches).subspan(first, end - first), SubmissionFlops());
    };
    std::vector<LaunchOrigin> origins;
    origins.reserve(launches.size());
    for (const Launch& launch : launches) origins.push_back(launch.origin);
    ASSIGN_OR_RETURN(std::vector<KernelProfile> profile,
                     DescribeLaunches(origins, plan_, step, *this, [&](size_t first, size_t end) {
                       return time(first, end).status();
                     }));
    ASSIGN_OR_RETURN(const std::vector<double> seconds, time(0, launches.size()));
    for (size_t i = 0; i < launches.size(); ++i) profile[i].seconds = seconds[i];
    RETURN_IF_ERROR(Discard());
    return profile;
  }

  absl::StatusOr<std::vector<Trial>> Tune(std::span<const Step> steps) override {
    const Settings before = settings_;
    const auto measure = [&](const Settings& settings) {
      Adopt(settings);
      return TimeSteps(*this, plan_, steps);
    };
    const absl::StatusOr<Tuning> tuning =
        Search(context_.device->physical().facts, context_.settings, context_.overrides, measure);
    Adopt(tuning.ok() ? tuning->best : before);
    RETURN_IF_ERROR(tuning.status());
    RETURN_IF_ERROR(KeepSettings(context_, plan_.graph, settings_));
    return tuning->trials;
  }

  size_t peak_bytes() const override { return memory_.bytes(); }
  size_t fetched_bytes() const override { return resources_.fetched_bytes(); }

 private:
  struct Slot {
    Mailbox mailbox;
    ReplayCache<StepShape, Recording> recordings;
  };

  struct Flight {
    Ticket ticket;
    Slot* slot;
    StepShape shape;
  };

  // That asks for all weights and all memory that any step will need.
  absl::Status LowerLargest() {
    const StepShape largest = StepShape::Largest(plan_);
    for (Slot& slot : slots_) {
      ASSIGN_OR_RETURN(slot.mailbox.tables, memory_.AllocateOnHost(largest.bytes()));
      ASSIGN_OR_RETURN(slot.mailbox.choices,
                       memory_.AllocateOnHost(sizeof(Choice) * largest.size.outputs));
      ASSIGN_OR_RETURN(
          slot.mailbox.alternatives,
          memory_.AllocateOnHost(sizeof(RankedToken) * kMaxAlternatives * largest.size.outputs));
      ASSIGN_OR_RETURN(slot.mailbox.faults, memory_.AllocateOnHost(sizeof(uint) * MostRows(plan_)));
    }
    return LaunchesOf(largest, slots_[0]).status();
  }

  double SubmissionFlops() const { return 1e9 * settings_.submission_gflop; }

  void Adopt(const Settings& settings) {
    settings_ = settings;
    for (Slot& slot : slots_) slot.recordings.Clear();
  }

  static std::span<uint> FaultsIn(const Mailbox& mailbox) {
    return {reinterpret_cast<uint*>(mailbox.faults.mapped), mailbox.faults.bytes / sizeof(uint)};
  }

  absl::StatusOr<StepShape> Post(const Step& step, const Slot& slot) const {
    const EncodedStep encoded(step, plan_);
    if (encoded.shape().bytes() > slot.mailbox.tables.bytes) {
      return absl::InvalidArgumentError("the step is beyond the plan's limits");
    }
    encoded.WriteTo(slot.mailbox.tables.mapped);
    return encoded.shape();
  }

  absl::StatusOr<Ticket> Replay(const StepShape& shape, Slot& slot) {
    std::optional<Recording>& recording = slot.recordings.Use(shape).recording;
    if (!recording) {
      ASSIGN_OR_RETURN(const std::vector<Launch> launches, LaunchesOf(shape, slot));
      ASSIGN_OR_RETURN(recording,
                       Recording::Make(stream_, *context_.pipelines, launches, SubmissionFlops()));
    }
    absl::StatusOr<Ticket> ticket = recording->Replay(stream_);
    if (!ticket.ok()) stream_.Drain().IgnoreError();  // Its first parts may be running.
    return ticket;
  }

  absl::StatusOr<std::vector<Launch>> LaunchesOf(const StepShape& shape, const Slot& slot) {
    ASSIGN_OR_RETURN(std::vector<Launch> launches,
                     Lowering(plan_, settings_, shape, slot.mailbox, resources_).Run());
    RETURN_IF_ERROR(memory_.Flush());
    return launches;
  }

  absl::StatusOr<std::vector<Region>> PartsOf(int group, PageId page) {
    std::vector<Region> parts;
    for (const ValueId cache : plan_.groups[group].values) {
      ASSIGN_OR_RETURN(const Region pages, resources_.Value(cache));
      const size_t bytes = PageBytes(plan_.graph[cache].shape);
      parts.push_back(pages.Part(page * bytes, bytes));
    }
    return parts;
  }

  const Plan& plan_;
  const Context& context_;
  Settings settings_;
  const bool samples_;
  CommandStream stream_;
  Memory memory_;
  Resources resources_;
  std::array<Slot, kMaxStepsInFlight> slots_;
  std::map<size_t, Region> adjustments_;  // On the host, by size.
  std::deque<Flight> in_flight_;
  size_t submitted_ = 0;
};

absl::StatusOr<std::unique_ptr<VulkanProgram>> EmptyProgram(const Plan& plan,
                                                            const Context& context) {
  ASSIGN_OR_RETURN(CommandStream stream, CommandStream::Create(*context.device));
  return std::make_unique<VulkanProgram>(plan, context, std::move(stream));
}

}  // namespace

absl::StatusOr<Footprint> MeasureProgram(const Plan& plan, const Context& context) {
  ASSIGN_OR_RETURN(const std::unique_ptr<VulkanProgram> rehearsal, EmptyProgram(plan, context));
  return rehearsal->Rehearse();
}

absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, const Context& context) {
  ASSIGN_OR_RETURN(const std::unique_ptr<VulkanProgram> rehearsal, EmptyProgram(plan, context));
  RETURN_IF_ERROR(rehearsal->Rehearse().status());
  ASSIGN_OR_RETURN(std::unique_ptr<VulkanProgram> program, EmptyProgram(plan, context));
  RETURN_IF_ERROR(program->Load(*rehearsal));
  return program;
}

}  // namespace isofuse::vulkan
