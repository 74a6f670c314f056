// What the back end finds out by running things.
#pragma once

#include <span>
#include <vector>

#include "backends/vulkan/context.h"
#include "backends/vulkan/kernels/recording.h"

namespace isofuse::vulkan {

// Runs the launches one at a time, and gives the seconds of each by the device's clock.
absl::StatusOr<std::vector<double>> TimeLaunches(CommandStream& stream, Pipelines& pipelines,
                                                 std::span<const Launch> launches,
                                                 double submission_flops);

// Backend::MeasureBandwidth.
absl::StatusOr<double> MeasureReadRate(const Context& context);

// Runs a kernel that takes BufferParams and works on `bytes` in place.
absl::Status RunOnBytes(const Context& context, const Kernel& kernel, Grid grid,
                        std::span<std::byte> bytes);

// Whether lanes hold the elements of cooperative matrices that shaders/matrices.glsl expects.
absl::StatusOr<bool> HasExpectedMatrixLayout(const Context& context);

}  // namespace isofuse::vulkan
