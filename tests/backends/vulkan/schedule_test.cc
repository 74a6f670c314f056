// The validation layers cannot see what shaders reach by address, so barriers are checked here.
#include <gmock/gmock.h>

#include <map>

#include "backends/vulkan/kernels/recording.h"

namespace isofuse::vulkan {
namespace {

using enum Dispatch::After;

constexpr double kNoLimit = 1e30;

Region At(Address address, size_t bytes = 100) { return {.bytes = bytes, .address = address}; }

std::vector<Dispatch::After> Fences(const std::vector<Launch>& launches, double flops = kNoLimit) {
  std::vector<Dispatch::After> fences;
  for (const Dispatch& dispatch : Schedule(launches, flops)) fences.push_back(dispatch.after);
  return fences;
}

TEST(Schedule, FencesEachKindOfDependency) {
  const Launch reader = {.reads = {At(199)}};
  const Launch writer = {.writes = {At(100)}};
  EXPECT_EQ(Fences({writer, reader}).back(), kBarrier);
  EXPECT_EQ(Fences({reader, writer}).back(), kBarrier);
  EXPECT_EQ(Fences({writer, writer}).back(), kBarrier);
  EXPECT_EQ(Fences({reader, reader}).back(), kNothing);
  EXPECT_EQ(Fences({writer, {.reads = {At(0), At(200)}}}).back(), kNothing);
}

TEST(Schedule, LooksBackToTheLastBarrierAndNoFurther) {
  const std::vector<Launch> launches = {{.writes = {At(0)}},
                                        {.writes = {At(100)}},
                                        {.reads = {At(0)}, .writes = {At(200)}},
                                        {.reads = {At(100)}, .writes = {At(300)}},
                                        {.writes = {At(300)}, .joins_previous = true},
                                        {.reads = {At(200)}}};
  EXPECT_THAT(Fences(launches),
              ::testing::ElementsAre(kNothing, kNothing, kBarrier, kNothing, kNothing, kBarrier));
}

TEST(Schedule, SlicesCoverALargeGridOnce) {
  const std::vector<Launch> launches = {{.grid = {140000, 65536, 3}}};
  std::map<std::array<uint32_t, 2>, Grid> slices;
  for (const Dispatch& dispatch : Schedule(launches, kNoLimit)) {
    slices[dispatch.first_group] = dispatch.grid;
  }
  ASSERT_EQ(slices.size(), 6);
  for (const auto& [first, grid] : slices) {
    EXPECT_EQ(grid.x, first[0] == 2 * 65535 ? 140000 - first[0] : 65535);
    EXPECT_EQ(grid.y, first[1] == 65535 ? 1 : 65535);
    EXPECT_EQ(grid.z, 3);
  }
}

TEST(Schedule, KeepsEachSubmissionShort) {
  const std::vector<Launch> launches = {
      {.flops = 30}, {.flops = 60}, {.flops = 30}, {.grid = {5, 35}, .flops = 350}};
  std::vector<double> submissions = {0};
  for (const Dispatch& dispatch : Schedule(launches, 100)) {
    if (dispatch.after == kNewSubmission) submissions.push_back(0);
    const Launch& launch = launches[dispatch.launch];
    submissions.back() += launch.flops * dispatch.grid.y / launch.grid.y;
  }
  EXPECT_THAT(submissions, ::testing::ElementsAre(90, 30, 100, 100, 100, 50));
}

}  // namespace
}  // namespace isofuse::vulkan
