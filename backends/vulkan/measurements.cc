#include "backends/vulkan/measurements.h"

#include <algorithm>
#include <array>

#include "backends/vulkan/driver/memory.h"

namespace isofuse::vulkan {
namespace {

constexpr double kOneSubmission = 1e30;

// The registers of one lane in shaders/probe.comp.
struct ProbeLane {
  std::array<uint16_t, 8> left;
  std::array<uint16_t, 8> right;
  std::array<float, 4> sums;
};

// Small integers in no pattern, so that every sum is exact and any other layout shows.
int ProbeValue(uint row, uint column, uint matrix) {
  return static_cast<int>((row * 16 + column + matrix * 256 + 1) * 2654435761u >> 20 & 7) + 8;
}

// An integer from 8 to 15 as f16.
uint16_t ProbeHalf(int value) { return 0x4800 | (value - 8) << 7; }

}  // namespace

absl::StatusOr<std::vector<double>> TimeLaunches(CommandStream& stream, Pipelines& pipelines,
                                                 std::span<const Launch> launches,
                                                 double submission_flops) {
  const Device& device = stream.device();
  const Api& api = device.api();
  const uint32_t bits = device.physical().timestamp_bits;
  if (bits == 0) return absl::UnimplementedError(device.physical().facts.name + " has no timer");
  std::vector<uint64_t> ticks(launches.size() + 1);
  ASSIGN_OR_RETURN(const Owned<VkQueryPool> queries,
                   device.Create(api.CreateQueryPool, api.DestroyQueryPool,
                                 {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = static_cast<uint32_t>(ticks.size())},
                                 "make timers"));
  ASSIGN_OR_RETURN(const Recording recording,
                   Recording::Make(stream, pipelines, launches, submission_flops, queries.get()));
  absl::Status ran = recording.Replay(stream).status();
  ran.Update(stream.Drain());
  RETURN_IF_ERROR(ran);
  RETURN_IF_ERROR(
      Check(api.GetQueryPoolResults(device.handle(), queries.get(), 0, ticks.size(),
                                    std::span(ticks).size_bytes(), ticks.data(), sizeof(uint64_t),
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
            "read its timers"));
  std::vector<double> seconds;
  for (size_t i = 0; i < launches.size(); ++i) {
    const uint64_t elapsed = (ticks[i + 1] - ticks[i]) & UINT64_MAX >> (64 - bits);
    seconds.push_back(1e-9 * device.physical().properties.limits.timestampPeriod *
                      static_cast<double>(elapsed));
  }
  return seconds;
}

absl::StatusOr<double> MeasureReadRate(const Context& context) {
  constexpr int kPasses = 3;
  const DeviceFacts& facts = context.device->physical().facts;
  const size_t bytes = std::min(facts.memory_bytes / 32, size_t{1} << 30) & ~size_t{0xfffff};
  ASSIGN_OR_RETURN(CommandStream stream, CommandStream::Create(*context.device));
  Memory memory(stream, context.hooks, context.settings.mapped, bytes);
  ASSIGN_OR_RETURN(const Region data, memory.Allocate(bytes));
  // Untouched pages of a software device would all be the same page of zeros.
  if (data.mapped) std::fill_n(data.mapped, bytes, std::byte{1});
  const Kernel kernel = {.shader = Shader::kStream,
                         .subgroup = static_cast<uint>(context.settings.row_subgroup),
                         .tiles = 8};
  const auto count = static_cast<uint>(bytes / 16);
  const std::vector<Launch> launches(
      kPasses, {.kernel = kernel,
                .grid = {count / kernel.tiles / kernel.threads},
                .constants = PushConstants::Of(BufferParams{data.address, count})});
  ASSIGN_OR_RETURN(const std::vector<double> seconds,
                   TimeLaunches(stream, *context.pipelines, launches, kOneSubmission));
  return static_cast<double>(bytes) / std::ranges::min(seconds);
}

absl::Status RunOnBytes(const Context& context, const Kernel& kernel, Grid grid,
                        std::span<std::byte> bytes) {
  ASSIGN_OR_RETURN(CommandStream stream, CommandStream::Create(*context.device));
  const BackendHooks unwatched;
  Memory memory(stream, unwatched, false, 0);
  ASSIGN_OR_RETURN(const Region data, memory.AllocateOnHost(bytes.size()));
  std::ranges::copy(bytes, data.mapped);
  const Launch launch = {
      .kernel = kernel, .grid = grid, .constants = PushConstants::Of(BufferParams{data.address})};
  ASSIGN_OR_RETURN(const Recording recording,
                   Recording::Make(stream, *context.pipelines, {&launch, 1}, kOneSubmission));
  RETURN_IF_ERROR(recording.Replay(stream).status());
  RETURN_IF_ERROR(stream.Drain());
  std::copy_n(data.mapped, bytes.size(), bytes.begin());
  return absl::OkStatus();
}

absl::StatusOr<bool> HasExpectedMatrixLayout(const Context& context) {
  std::vector<ProbeLane> lanes(kTeam);
  for (uint lane = 0; lane < kTeam; ++lane) {
    const uint g = lane / 4;
    const uint t = lane % 4;
    for (uint i = 0; i < 8; ++i) {
      lanes[lane].left[i] = ProbeHalf(ProbeValue(g + i / 2 % 2 * 8, 2 * t + i % 2 + i / 4 * 8, 0));
      lanes[lane].right[i] = ProbeHalf(ProbeValue(2 * t + i % 2 + i / 2 * 8, g, 1));
    }
  }
  RETURN_IF_ERROR(RunOnBytes(context,
                             {.shader = Shader::kProbe, .subgroup = kTeam, .threads = kTeam}, {},
                             std::as_writable_bytes(std::span(lanes))));
  for (uint element = 0; element < 4 * kTeam; ++element) {
    const uint lane = element / 4;
    const uint row = lane / 4 + element / 2 % 2 * 8;
    const uint column = lane % 4 * 2 + element % 2;
    int sum = 0;
    for (uint k = 0; k < 16; ++k) sum += ProbeValue(row, k, 0) * ProbeValue(k, column, 1);
    if (lanes[lane].sums[element % 4] != static_cast<float>(sum)) return false;
  }
  return true;
}

}  // namespace isofuse::vulkan
