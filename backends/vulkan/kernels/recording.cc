#include "backends/vulkan/kernels/recording.h"

#include <algorithm>
#include <cmath>

namespace isofuse::vulkan {
namespace {

constexpr uint32_t kMaxGroups = 65535;

bool AnyOverlap(const std::vector<Region>& some, const std::vector<Region>& others) {
  return std::ranges::any_of(some, [&](const Region& one) {
    return std::ranges::any_of(others, [&](const Region& other) { return one.Overlaps(other); });
  });
}

bool DependsOn(const Launch& later, const Launch& earlier) {
  return AnyOverlap(later.reads, earlier.writes) || AnyOverlap(later.writes, earlier.writes) ||
         AnyOverlap(later.writes, earlier.reads);
}

}  // namespace

std::vector<Dispatch> Schedule(std::span<const Launch> launches, double submission_flops) {
  using enum Dispatch::After;
  std::vector<Dispatch> dispatches;
  size_t first_unfenced = 0;
  double flops = 0;
  for (size_t index = 0; index < launches.size(); ++index) {
    const Launch& launch = launches[index];
    const auto blocks = [&](const Launch& earlier) { return DependsOn(launch, earlier); };
    Dispatch::After after = kNothing;
    if (!launch.joins_previous &&
        std::any_of(&launches[first_unfenced], &launches[index], blocks)) {
      after = kBarrier;
      first_unfenced = index;
    }
    const Grid& grid = launch.grid;
    const double row_flops = launch.flops / grid.y;
    const auto rows = static_cast<uint32_t>(
        std::clamp<double>(submission_flops / std::max(row_flops, 1.0), 1, kMaxGroups));
    for (uint32_t y = 0; y < grid.y; y += rows) {
      const uint32_t height = std::min(rows, grid.y - y);
      if (flops > 0 && flops + height * row_flops > submission_flops) {
        after = kNewSubmission;
        first_unfenced = index;
        flops = 0;
      }
      flops += height * row_flops;
      for (uint32_t x = 0; x < grid.x; x += kMaxGroups) {
        dispatches.push_back(
            {index, {x, y}, {std::min(kMaxGroups, grid.x - x), height, grid.z}, after});
        after = kNothing;
      }
    }
  }
  return dispatches;
}

absl::StatusOr<Recording> Recording::Make(const CommandStream& stream, Pipelines& pipelines,
                                          std::span<const Launch> launches, double submission_flops,
                                          VkQueryPool timestamps) {
  const Api& api = stream.device().api();
  std::vector<Kernel> kernels;
  for (const Launch& launch : launches) kernels.push_back(launch.kernel);
  ASSIGN_OR_RETURN(const std::vector<VkPipeline> compiled, pipelines.Get(kernels));

  Recording recording;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  const auto begin = [&]() -> absl::Status {
    if (commands != VK_NULL_HANDLE) RETURN_IF_ERROR(stream.End(commands));
    ASSIGN_OR_RETURN(Owned<VkCommandBuffer> part, stream.Begin());
    commands = recording.parts_.emplace_back(std::move(part)).get();
    return absl::OkStatus();
  };
  const auto stamp = [&](size_t query) {
    api.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, query);
    stream.Barrier(commands);
  };

  RETURN_IF_ERROR(begin());
  if (timestamps) api.CmdResetQueryPool(commands, timestamps, 0, launches.size() + 1);
  for (const Dispatch& dispatch : Schedule(launches, submission_flops)) {
    if (dispatch.after == Dispatch::After::kNewSubmission) RETURN_IF_ERROR(begin());
    if (timestamps && dispatch.first_group == std::array{0u, 0u}) {
      stamp(dispatch.launch);
    } else if (dispatch.after == Dispatch::After::kBarrier) {
      stream.Barrier(commands);
    }
    PushConstants constants = launches[dispatch.launch].constants;
    constants.first_group = dispatch.first_group;
    api.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compiled[dispatch.launch]);
    api.CmdPushConstants(commands, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof(constants), &constants);
    api.CmdDispatch(commands, dispatch.grid.x, dispatch.grid.y, dispatch.grid.z);
  }
  if (timestamps) stamp(launches.size());
  RETURN_IF_ERROR(stream.End(commands));
  return recording;
}

absl::StatusOr<Ticket> Recording::Replay(CommandStream& stream) const {
  Ticket ticket = 0;
  for (const Owned<VkCommandBuffer>& part : parts_) {
    ASSIGN_OR_RETURN(ticket, stream.Submit(part.get()));
  }
  return ticket;
}

}  // namespace isofuse::vulkan
