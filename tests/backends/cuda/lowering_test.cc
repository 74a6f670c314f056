// Lowering needs no GPU, so it can be checked for GPUs that are only described.
#include "backends/cuda/lowering/lowering.h"

#include <algorithm>

#include "backends/cuda/lowering/step_encoding.h"
#include "backends/cuda/lowering/support.h"
#include "graph/fusion/fusion.h"
#include "tests/backends/test_graph.h"
#include "tests/support/status_matchers.h"

namespace isofuse::cuda {
namespace {

constexpr Hardware kHopper = {0, 132, 227 << 10, (113 << 10) - Hardware::kSharedGranule, true};
constexpr Hardware kSmallAda = {0, 24, 99 << 10, 99 << 10, false};

// Two layers, of which the second has head norms.
absl::StatusOr<Plan> PlanModel(Limits limits) {
  testing::TestGraph g(1000);
  g.LanguageModel(Format::kQ8_0, 203);
  ASSIGN_OR_RETURN(const Graph plain, std::move(g).Finish());
  ASSIGN_OR_RETURN(FusedGraph fused, Fuse(plain, CheckSupport));
  return MakePlan(std::move(fused.graph), limits);
}

Chain ChainFor(const Plan& plan, const Hardware& hardware, const StepShape& shape) {
  Weights weights(plan);
  return Lower(plan, hardware, weights, {}, {shape});
}

StepShape ShapeOf(TableShape tables) { return {{0, tables.rows, tables.outputs}, {tables}}; }

TEST(Lowering, ADecodedTokenTakesFiveKernelsALayerAndOneMoreInALongContext) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanModel({64, 8, 40}));
  constexpr int kAround = 4;  // The embedding, the logits and two for sampling.
  TableShape shape = {.rows = 1, .outputs = 1, .has_spans = true};
  EXPECT_EQ(ChainFor(plan, kHopper, ShapeOf(shape)).launches.size(), kAround + 2 * 5);
  shape.has_long_rows = true;
  EXPECT_EQ(ChainFor(plan, kHopper, ShapeOf(shape)).launches.size(), kAround + 2 * 6);
}

TEST(Lowering, HeadNormsTakeAKernelIfARowAttendsToAnotherOfTheStep) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanModel({64, 8, 40}));
  TableShape shape = {.rows = 4, .outputs = 4, .has_spans = true};
  const size_t apart = ChainFor(plan, kHopper, ShapeOf(shape)).launches.size();
  shape.has_long_runs = true;
  EXPECT_EQ(ChainFor(plan, kHopper, ShapeOf(shape)).launches.size(), apart + 1);
}

TEST(Lowering, WeightsFromTheHostTakeTheWindowsInTurnAndNoKernels) {
  ASSERT_OK_AND_ASSIGN(Plan plan, PlanModel({64, 8, 40}));
  const StepShape shape = ShapeOf({1, 1, 0, true, true});
  const size_t kernels = ChainFor(plan, kHopper, shape).launches.size();
  const Placements placements(plan.graph);
  plan.placement = placements[placements.last()];
  Weights weights(plan);
  Lower(plan, kHopper, weights, {}, {shape});
  Region device;
  Region host;
  weights.Place(device, host);
  const Chain chain = Lower(plan, kHopper, weights, {}, {shape});
  EXPECT_EQ(chain.launches.size(), kernels);
  ASSERT_EQ(chain.deliveries.size(), 2 * 4);  // The head is read in place.
  for (size_t i = 1; i < chain.deliveries.size(); ++i) {
    EXPECT_NE(chain.deliveries[i].parcel.window, chain.deliveries[i - 1].parcel.window);
    EXPECT_GE(chain.deliveries[i].first, chain.deliveries[i - 1].end);
  }
}

TEST(Lowering, NeighboursInADecodingStepShareEachMultiprocessor) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanModel({64, 8, 40}));
  Chain chain = ChainFor(plan, kHopper, ShapeOf({1, 1, 0, true, true}));
  chain.launches.pop_back();  // Nothing follows the choice.
  constexpr int kHalf = 113 << 10;
  int before = 0;
  int large = 0;
  for (const Launch& launch : chain.launches) {
    if (launch.is_slight()) continue;
    EXPECT_EQ(launch.grid.x, kHopper.multiprocessors);
    EXPECT_EQ(launch.threads, kThreads);
    EXPECT_GE(launch.shared_bytes, kHopper.resident_shared_bytes);
    EXPECT_LE(before + launch.shared_bytes, 2 * kHalf);
    before = launch.shared_bytes;
    large += launch.shared_bytes > kHalf;
  }
  EXPECT_GE(large, 4);  // Two in each layer, which cannot double up.
}

TEST(Lowering, AFewTokensChooseAndMixWithinTheProductsOfTheirExperts) {
  testing::TestGraph g;
  const ValueId x = g.Input(256);
  const ops::Route route = g.Route(g.Input(64), 8, true);
  const ValueId hidden = g.GatedExperts(x, route, Format::kQ8_0, 64);
  g.Output(g.MixExperts(g.Experts(hidden, route, Format::kQ8_0, 64, 256), route.shares));
  ASSERT_OK_AND_ASSIGN(const Graph plain, std::move(g).Finish());
  ASSERT_OK_AND_ASSIGN(FusedGraph fused, Fuse(plain, CheckSupport));
  ASSERT_OK_AND_ASSIGN(const Plan plan, MakePlan(std::move(fused.graph), {64, 8, 40}));
  EXPECT_EQ(ChainFor(plan, kHopper, ShapeOf({4})).launches.size(), 2);
  // Many also route, group, stage twice and mix.
  EXPECT_EQ(ChainFor(plan, kHopper, ShapeOf({64})).launches.size(), 2 + 5);
}

void ExpectEveryStepFits(const Hardware& hardware, int limit) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanModel({limit, limit, 40}));
  const size_t scratch_bytes = ChainFor(plan, hardware, LargestShape(plan)).scratch_bytes;
  for (int rows = 1; rows <= limit; ++rows) {
    const Chain chain = ChainFor(plan, hardware, ShapeOf({rows, rows, 1, true, true}));
    EXPECT_LE(chain.scratch_bytes, scratch_bytes) << rows << " rows";
    const auto& largest = *std::ranges::max_element(chain.launches, {}, &Launch::shared_bytes);
    EXPECT_LE(largest.shared_bytes, hardware.max_shared_bytes) << rows << " rows";
  }
}

TEST(Lowering, EveryStepFitsTheScratchAndTheSharedMemory) {
  for (const int limit : {1, 9, 20, 140}) {
    ExpectEveryStepFits(kHopper, limit);
    ExpectEveryStepFits(kSmallAda, limit);
  }
}

}  // namespace
}  // namespace isofuse::cuda
