#include "backends/vulkan/program.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <variant>

#include "backends/vulkan/lowering/lowering.h"
#include "backends/vulkan/measurements.h"
#include "backends/vulkan/tuning.h"

namespace isofuse::vulkan {
namespace {

// For each step in flight. Recording takes about as long as a short step.
constexpr size_t kMaxRecordings = 32;

class VulkanProgram final : public Program {
 public:
  VulkanProgram(const Plan& plan, const Context& context, CommandStream stream)
      : plan_(plan),
        context_(context),
        settings_(TunedSettings(context, plan.graph)),
        samples_(std::ranges::any_of(
            plan.graph.ops, [](const Op& op) { return std::holds_alternative<ops::Sample>(op); })),
        stream_(std::move(stream)),
        memory_(stream_, context.hooks, settings_.mapped, Resources::ExpectedBytes(plan)),
        resources_(plan, memory_, context.hooks) {}

  ~VulkanProgram() override { stream_.Drain().IgnoreError(); }

  // Lowering the largest step asks for all weights and all memory that any step will need.
  absl::Status Load() {
    const StepShape largest = StepShape::Largest(plan_);
    for (Slot& slot : slots_) {
      ASSIGN_OR_RETURN(slot.mailbox.tables, memory_.AllocateOnHost(largest.bytes()));
      ASSIGN_OR_RETURN(slot.mailbox.choices,
                       memory_.AllocateOnHost(sizeof(Choice) * largest.outputs));
    }
    RETURN_IF_ERROR(LaunchesOf(largest, slots_[0]).status());
    return stream_.Drain();
  }

  absl::Status Submit(const Step& step) override {
    if (in_flight_.size() == kMaxStepsInFlight) {
      return absl::FailedPreconditionError("too many steps are in flight");
    }
    Slot& slot = slots_[submitted_ % slots_.size()];
    ASSIGN_OR_RETURN(const StepShape shape, Post(step, slot));
    if (!slot.recordings.contains(shape)) {
      if (slot.recordings.size() == kMaxRecordings) slot.recordings.clear();
      ASSIGN_OR_RETURN(const std::vector<Launch> launches, LaunchesOf(shape, slot));
      ASSIGN_OR_RETURN(Recording recording,
                       Recording::Make(stream_, *context_.pipelines, launches, SubmissionFlops()));
      slot.recordings.emplace(shape, std::move(recording));
    }
    const absl::StatusOr<Ticket> ticket = slot.recordings.at(shape).Replay(stream_);
    if (!ticket.ok()) {
      stream_.Drain().IgnoreError();  // Its first parts may be running.
      return ticket.status();
    }
    in_flight_.push_back({*ticket, &slot.mailbox, samples_ ? shape.outputs : 0});
    ++submitted_;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Choice>> Wait() override {
    if (in_flight_.empty()) return absl::FailedPreconditionError("no step is in flight");
    const Flight flight = in_flight_.front();
    in_flight_.pop_front();
    RETURN_IF_ERROR(context_.device->Wait(flight.ticket));
    const auto* choices = reinterpret_cast<const Choice*>(flight.mailbox->choices.mapped);
    return std::vector(choices, choices + flight.choices);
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

  absl::Status UploadPage(PageId page, std::span<const std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::vector<Region> parts, PartsOf(page));
    for (const Region& part : parts) {
      RETURN_IF_ERROR(memory_.Write(part, bytes.first(part.bytes)));
      bytes = bytes.subspan(part.bytes);
    }
    return memory_.Flush();
  }

  absl::Status DownloadPage(PageId page, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::vector<Region> parts, PartsOf(page));
    return memory_.Read(parts, bytes);
  }

  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& step) override {
    ASSIGN_OR_RETURN(const StepShape shape, Post(step, slots_[0]));
    ASSIGN_OR_RETURN(const std::vector<Launch> launches, LaunchesOf(shape, slots_[0]));
    ASSIGN_OR_RETURN(const std::vector<double> seconds,
                     TimeLaunches(stream_, *context_.pipelines, launches, SubmissionFlops()));
    size_t positions = 0;
    for (const TokenRun& run : step.runs) positions += run.first_position + run.tokens.size();
    std::vector<KernelProfile> profile;
    for (size_t i = 0; i < launches.size(); ++i) {
      const Launch& launch = launches[i];
      profile.push_back(
          {launch.name, seconds[i], launch.bytes + launch.position_bytes * positions});
    }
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

 private:
  struct Slot {
    Mailbox mailbox;
    std::map<StepShape, Recording> recordings;
  };

  struct Flight {
    Ticket ticket;
    const Mailbox* mailbox;
    uint choices;
  };

  double SubmissionFlops() const { return 1e9 * settings_.submission_gflop; }

  void Adopt(const Settings& settings) {
    settings_ = settings;
    for (Slot& slot : slots_) slot.recordings.clear();
  }

  static absl::StatusOr<StepShape> Post(const Step& step, const Slot& slot) {
    const StepShape shape = StepShape::Of(step);
    if (shape.bytes() > slot.mailbox.tables.bytes) {
      return absl::InvalidArgumentError("the step is beyond the plan's limits");
    }
    WriteTables(step, shape, slot.mailbox.tables.mapped);
    return shape;
  }

  absl::StatusOr<std::vector<Launch>> LaunchesOf(const StepShape& shape, const Slot& slot) {
    ASSIGN_OR_RETURN(std::vector<Launch> launches,
                     Lowering(plan_, settings_, shape, slot.mailbox, resources_).Run());
    RETURN_IF_ERROR(memory_.Flush());
    return launches;
  }

  absl::StatusOr<std::vector<Region>> PartsOf(PageId page) {
    std::vector<Region> parts;
    for (const ValueId cache : plan_.caches) {
      ASSIGN_OR_RETURN(const Region pages, resources_.Value(cache));
      const size_t bytes = pages.bytes / plan_.limits.pages;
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
  std::deque<Flight> in_flight_;
  size_t submitted_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, const Context& context) {
  ASSIGN_OR_RETURN(CommandStream stream, CommandStream::Create(*context.device));
  auto program = std::make_unique<VulkanProgram>(plan, context, std::move(stream));
  RETURN_IF_ERROR(program->Load());
  return program;
}

}  // namespace isofuse::vulkan
