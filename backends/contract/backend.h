// The boundary between the engine and a device.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/contract/adjustment.h"
#include "backends/contract/hooks.h"
#include "backends/contract/step.h"
#include "graph/plan/plan.h"
#include "graph/status.h"

namespace isofuse {

struct BackendOptions {
  std::string name = "auto";  // "auto" takes the first of BackendNames that has a device.
  int device = 0;
  int threads = 0;  // For the CPU; 0 means one for each core that the process may use.
  BackendHooks hooks;
  std::string settings;   // For Vulkan: overrides of its device table, as "name=value,...".
  bool portable = false;  // Opening fails unless the device follows docs/arithmetic.md.
};

// Goes up with any change to the portable bits or pages, so that older caches are computed again.
inline constexpr int kPortableRevision = 1;

struct DeviceDescription {
  // Whether it gives the bits of docs/arithmetic.md, and has its pages in the layout there.
  bool portable() const { return backend == "cpu" || agrees_with_cpu; }

  std::string backend;  // "cuda", "vulkan" or "cpu"
  int index = 0;
  std::string name;
  size_t memory_bytes = 0;
  std::string details;           // One line: what was chosen for this device.
  bool software = false;         // A GPU that the processor imitates.
  std::string arithmetic;        // What decides its bits, other than its name and this build.
  bool unified_memory = false;   // Its memory is the host's.
  bool agrees_with_cpu = false;  // Known only once the device is open.
};

// An amount of memory.
struct Footprint {
  // With everything on the device, and weights as files store them.
  static Footprint Of(const Plan& plan) {
    return {plan.weight_bytes() + plan.state_bytes() + plan.arena_bytes};
  }

  size_t device_bytes = 0;
  size_t host_bytes = 0;  // For weights that a GPU reaches there.
};

// What a GPU's driver goes on to take for its kernels and recordings.
inline constexpr size_t kDriverReserve = size_t{256} << 20;

// One kernel of a profiled step.
struct KernelProfile {
  std::string name;
  double seconds = 0;
  size_t bytes = 0;  // Weights and cache that it has to read.
};

// One setting that tuning timed.
struct Trial {
  std::string settings;         // What differs from the back end's defaults.
  std::vector<double> seconds;  // Of each step.
  bool kept = false;
};

// A plan on a device, with its weights, arena and state. One thread at a time may use it, though
// not always the same one. Steps must be within the plan's limits and most_runs(), with valid
// tokens and pages.
class Program {
 public:
  static constexpr int kMaxStepsInFlight = 2;

  virtual ~Program() = default;

  // Queues a step. Ops of other entry points, and those whose rows it lacks, are skipped.
  virtual absl::Status Submit(const Step& step) = 0;

  // Lets a step that is `adjusted` sample, with an adjustment for each output. They may depend on
  // the step before, so the caller makes them while this one's forward pass runs. Until this call
  // it may only wait for that earlier step, and it must.
  virtual absl::Status Adjust(std::span<const Adjustment> adjustments) = 0;

  // Waits for the oldest step in flight.
  virtual absl::StatusOr<StepResult> Wait() = 0;

  // Forgets the steps in flight, and any that a failed call has left half done. They may or may not
  // have written their pages. Takes no memory.
  virtual absl::Status Discard() = 0;

  // Copy to and from the arena, after all steps submitted so far.
  virtual absl::Status Upload(size_t offset, std::span<const std::byte> bytes) = 0;
  virtual absl::Status Download(size_t offset, std::span<std::byte> bytes) = 0;

  // Likewise for one page of a group: StateGroup::page_bytes, in the device's layout.
  virtual absl::Status UploadPage(int group, PageId page, std::span<const std::byte> bytes) = 0;
  virtual absl::Status DownloadPage(int group, PageId page, std::span<std::byte> bytes) = 0;

  // Runs `step`, with none in flight, and times each of its kernels.
  virtual absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& step) = 0;

  // Times `steps`, with none in flight, under other settings that change no bit. The best holds
  // from now on, and for later programs of the same shapes. The first trial is of the defaults.
  virtual absl::StatusOr<std::vector<Trial>> Tune(std::span<const Step> /*steps*/) {
    return absl::UnimplementedError("only the vulkan back end has settings to tune");
  }

  // The most device memory that the program has held at once.
  virtual size_t peak_bytes() const = 0;

  // The weights that steps have copied from the host so far.
  virtual size_t fetched_bytes() const { return 0; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceDescription& device() const = 0;

  // Whether `op` can run here; an error says why not.
  virtual absl::Status Supports(const Graph& graph, const Op& op) const = 0;

  // What Compile would take for a plan whose ops can all run here. The defaults of this and of
  // FreeMemory are for a back end that ignores placements.
  virtual absl::StatusOr<Footprint> Measure(const Plan& plan) const { return Footprint::Of(plan); }

  // The most that the driver would give to programs just now.
  virtual absl::StatusOr<Footprint> FreeMemory() const { return Footprint{device().memory_bytes}; }

  // The plan and this back end must outlive the program.
  virtual absl::StatusOr<std::unique_ptr<Program>> Compile(const Plan& plan) = 0;

  // Bytes a second in one long read of device memory: the yardstick for a profile.
  virtual absl::StatusOr<double> MeasureBandwidth() = 0;
};

}  // namespace isofuse
