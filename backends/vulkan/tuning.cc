#include "backends/vulkan/tuning.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "backends/common/flat_step.h"

namespace isofuse::vulkan {
namespace {

constexpr int kMaxTimedRuns = 31;
constexpr double kSecondsToTime = 0.2;
// Less than this may be noise.
constexpr double kLeastGain = 1.015;

absl::StatusOr<double> MedianSeconds(Program& program, const Step& step) {
  std::vector<double> runs;
  // The first runs compile and record.
  double total = 0;
  for (int run = -Program::kMaxStepsInFlight; run < kMaxTimedRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(program.Submit(step));
    RETURN_IF_ERROR(program.Wait().status());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (run >= 0) total += runs.emplace_back(elapsed.count());
    if (total > kSecondsToTime) break;
  }
  std::ranges::sort(runs);
  return runs[runs.size() / 2];
}

// How many times as fast `after` is, with the gains of the steps multiplied.
double Gain(const std::vector<double>& before, const std::vector<double>& after) {
  double gain = 1;
  for (size_t i = 0; i < before.size(); ++i) gain *= before[i] / after[i];
  return gain;
}

// Models whose matrices are alike run the same kernels, whatever their weights and context.
uint64_t ShapeOf(const Context& context, const Graph& graph) {
  uint64_t hash = context.settings.matrices;
  for (const Weight& weight : graph.weights) {
    const bool by_position = weight.format == Format::kF32 && weight.rows == graph.context;
    const std::array shape = {static_cast<int>(weight.format), by_position ? 0 : weight.rows,
                              weight.columns};
    hash = XXH3_64bits_withSeed(shape.data(), sizeof(shape), hash);
  }
  return hash;
}

}  // namespace

absl::StatusOr<Timing> TimeSteps(Program& program, const Plan& plan, std::span<const Step> steps) {
  Timing timing;
  for (const Step& step : steps) {
    ASSIGN_OR_RETURN(timing.seconds.emplace_back(), MedianSeconds(program, step));
    for (const ValueId output : plan.graph.outputs) {
      const size_t rows = StepSize::Of(step).RowsOf(plan.graph[output]);
      std::vector<std::byte> bytes(rows * plan.graph.columns(output) * sizeof(float));
      RETURN_IF_ERROR(program.Download(plan.buffer(output).offset, bytes));
      timing.bits = XXH3_64bits_withSeed(bytes.data(), bytes.size(), timing.bits);
    }
  }
  return timing;
}

absl::StatusOr<Tuning> Search(
    const DeviceFacts& device, const Settings& defaults, const std::string& overrides,
    const std::function<absl::StatusOr<Timing>(const Settings&)>& measure) {
  RETURN_IF_ERROR(measure(defaults).status());  // Brings the device's clocks up.
  ASSIGN_OR_RETURN(const Timing first, measure(defaults));
  Tuning tuning = {defaults, {{"", first.seconds}}};
  size_t best = 0;
  for (const Tunable& tunable : Tunables(device, defaults)) {
    for (const int value : tunable.values) {
      Settings candidate = tuning.best;
      candidate.*tunable.field = value;
      RETURN_IF_ERROR(Override(overrides, device, candidate));
      if (candidate.*tunable.field == defaults.*tunable.field) continue;
      ASSIGN_OR_RETURN(const Timing timing, measure(candidate));
      const Trial& trial =
          tuning.trials.emplace_back(Differences(defaults, candidate), timing.seconds);
      if (timing.bits != first.bits) {
        return absl::InternalError("the driver gives other bits with " + trial.settings +
                                   ", so nothing was kept");
      }
      if (Gain(tuning.trials[best].seconds, trial.seconds) < kLeastGain) continue;
      tuning.best = candidate;
      best = tuning.trials.size() - 1;
    }
  }
  tuning.trials[best].kept = true;
  return tuning;
}

Settings TunedSettings(const Context& context, const Graph& graph) {
  Settings settings = context.settings;
  const std::string kept = context.pipelines->TuningOf(ShapeOf(context, graph));
  const absl::Status valid =
      Override(kept + "," + context.overrides, context.device->physical().facts, settings);
  return valid.ok() ? settings : context.settings;
}

absl::Status KeepSettings(const Context& context, const Graph& graph, const Settings& settings) {
  return context.pipelines->KeepTuning(ShapeOf(context, graph),
                                       Differences(context.settings, settings));
}

}  // namespace isofuse::vulkan
