// From a list of launches to command buffers that can be replayed.
#pragma once

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "backends/common/launch_profile.h"
#include "backends/vulkan/driver/device.h"
#include "backends/vulkan/driver/region.h"
#include "backends/vulkan/kernels/kernel.h"
#include "backends/vulkan/kernels/pipelines.h"

namespace isofuse::vulkan {

// Workgroups. There may be any number along x and y.
struct Grid {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

// The push constants of shaders/common.glsl.
struct PushConstants {
  template <typename Params>
  static PushConstants Of(const Params& params) {
    static_assert(sizeof(Params) <= sizeof(PushConstants::params));
    PushConstants constants;
    std::memcpy(constants.params.data(), &params, sizeof(params));
    return constants;
  }

  std::array<uint32_t, 2> first_group = {};
  std::array<std::byte, kPushBytes - sizeof(first_group)> params = {};
};

struct Launch {
  LaunchOrigin origin;
  Kernel kernel;
  Grid grid;
  PushConstants constants;
  // Memory that changes within a step. Weights are left out.
  std::vector<Region> reads;
  std::vector<Region> writes;
  // Has the inputs of the launch before, and writes other elements of the same regions.
  bool joins_previous = false;
  double flops = 0;
};

// One vkCmdDispatch.
struct Dispatch {
  enum class After : uint8_t { kNothing, kBarrier, kNewSubmission };

  size_t launch;
  std::array<uint32_t, 2> first_group;
  Grid grid;
  After after;
};

// Puts barriers where a launch depends on one since the last barrier. Slices grids to what every
// device allows, and the work into submissions of about `submission_flops`.
std::vector<Dispatch> Schedule(std::span<const Launch> launches, double submission_flops);

class Recording {
 public:
  // With `timestamps`, launches run one at a time, launch i between queries i and i + 1.
  static absl::StatusOr<Recording> Make(const CommandStream& stream, Pipelines& pipelines,
                                        std::span<const Launch> launches, double submission_flops,
                                        VkQueryPool timestamps = VK_NULL_HANDLE);

  // The last replay must have finished.
  absl::StatusOr<Ticket> Replay(CommandStream& stream) const;

 private:
  std::vector<Owned<VkCommandBuffer>> parts_;
};

}  // namespace isofuse::vulkan
