#include "graph/dump.h"
#include "graph/plan/demand.h"
#include "graph/plan/plan.h"
#include "graph/plan/reductions.h"
#include "graph/traffic.h"
#include "graph/verifier.h"
#include "tests/graph/blocks.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

constexpr Limits kLimits = {.tokens = 10, .outputs = 3, .pages = 2};

TEST(Verifier, NamesAMismatchedWeight) {
  GraphBuilder b(kContext);
  b.Product(b.Input(kWidth), Zeros(b, 4, 31, "down"));
  EXPECT_THAT(std::move(b).Finish(), FailsWith("down has 31 columns but its input has 32"));
}

TEST(Verifier, RefusesMixedRows) {
  GraphBuilder b(kContext);
  const ValueId x = b.Input(kWidth);
  b.Add(x, b.SelectOutputs(x));
  EXPECT_THAT(std::move(b).Finish(), FailsWith("[outputs x 32] where [tokens x 32] is needed"));
}

TEST(Verifier, RefusesUnevenQueryGroups) {
  GraphBuilder b(kContext);
  b.AttentionScores(b.Input(24), b.CacheWrite(b.Input(16), kKeys));
  EXPECT_THAT(std::move(b).Finish(), FailsWith("not a multiple of the cache's heads"));
}

TEST(Verifier, RefusesAReadBeforeItsWrite) {
  Graph graph = Decoder(1);
  std::swap(graph.ops[0], graph.ops[1]);
  EXPECT_THAT(Verify(graph), FailsWith("is not written yet"));
}

TEST(Verifier, RefusesShortWeightData) {
  Graph graph = Decoder(1);
  graph.weights[0].data = graph.weights[0].data.first(8);
  EXPECT_THAT(Verify(graph), FailsWith("8 bytes are not a 64 x 8 F32 matrix"));
}

TEST(Verifier, RefusesExpertsThatARouteCouldMiss) {
  GraphBuilder b(kContext);
  const ops::Route route = b.Route(b.Input(4), 2, false);
  b.ExpertProduct(b.Input(kWidth), std::vector(3, Zeros(b, 8, kWidth)), route.experts);
  EXPECT_THAT(std::move(b).Finish(), FailsWith("no route chooses among its 3 experts"));
}

TEST(Verifier, RefusesAQuantisedCacheOfPartialBlocks) {
  GraphBuilder b(kContext);
  b.CacheWrite(b.Input(96), {CacheRole::kKeys, 48, Format::kQ8_0});
  EXPECT_THAT(std::move(b).Finish(), FailsWith("heads of a multiple of 32"));
}

TEST(Verifier, RefusesAWindowThatDoesNotFit) {
  const auto patches = [](Rows rows, ops::Sweep across) {
    GraphBuilder b(1);
    b.Im2col(b.Input(3, rows), {}, across);
    return std::move(b).Finish();
  };
  EXPECT_OK(patches(Rows::Fixed(8), {4, 3, 1, 1, 2}));
  EXPECT_THAT(patches(Rows::Fixed(8), {4, 3, 1, 0, 2}), FailsWith("does not fit"));
  EXPECT_THAT(patches(Rows::Fixed(8), {4, 3, 0}), FailsWith("out of range"));
  EXPECT_THAT(patches(Rows::Fixed(9), {4, 3}), FailsWith("[9 x 3] is not images of 1 x 4 pixels"));
  EXPECT_THAT(patches(Rows::kTokens, {4, 3}), FailsWith("is not images"));
  EXPECT_THAT(patches(Rows::Fixed(1 << 29), {1 << 29, 9}), FailsWith("too large"));
}

TEST(Verifier, RefusesFixedQueriesOfASequence) {
  GraphBuilder b(kContext);
  b.AttentionScores(b.Input(16, Rows::Fixed(4)), b.CacheWrite(b.Input(16), kKeys));
  EXPECT_THAT(std::move(b).Finish(), FailsWith("[4 x 16] where [tokens x 16] is needed"));
}

TEST(Traffic, CountsTheChosenExpertsAndTheWindow) {
  GraphBuilder b(kContext);
  const ops::Route route = b.Route(b.Input(8), 2, false);
  b.ExpertProduct(b.Input(kWidth), std::vector(8, Zeros(b, 1, kWidth)), route.experts);
  const Op experts = b.graph().ops.back();
  EXPECT_EQ(WeightBytesRead(b.graph(), experts, 1), 2 * kWidth * sizeof(float));
  EXPECT_EQ(WeightBytesRead(b.graph(), experts, 9), 8 * kWidth * sizeof(float));

  const ValueId cache = b.CacheWrite(b.Input(32), {CacheRole::kKeys, 32, Format::kQ8_0, 5});
  const Op attention = ops::Attention{.key_cache = cache, .value_cache = cache, .window = 5};
  EXPECT_EQ(StateBytesRead(b.graph(), attention, 1, 1), 2 * 2 * 34);
  EXPECT_EQ(StateBytesRead(b.graph(), attention, 50, 1), 2 * 5 * 34);
}

TEST(Dump, NamesStayText) {
  GraphBuilder b(kContext);
  b.Product(b.Input(2), Zeros(b, 1, 2, "a\"];\nb"));
  EXPECT_EQ(ToText(b.graph()), R"(product.1 [tokens x 1] = product(input.0, a\"];\nb [1 x 2 F32]))"
                               "\n");
  EXPECT_THAT(ToDot(b.graph(), "t"), HasSubstr(R"([label="product\na\\\"];\\nb [1 x 2 F32]"];)"));
}

TEST(Plan, NoValueIsOverwrittenWhileItIsNeeded) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, MakePlan(Decoder(3), kLimits));
  std::vector<ValueId> owners(plan.arena_bytes);
  const auto bytes_of = [&](ValueId value) {
    return std::span(owners).subspan(plan.buffer(value).offset, plan.buffer(value).bytes);
  };
  for (const Op& op : plan.graph.ops) {
    const Operands operands = OperandsOf(op);
    for (ValueId output : operands.outputs) std::ranges::fill(bytes_of(output), output);
    for (ValueId input : operands.inputs) {
      ASSERT_EQ(std::ranges::count(bytes_of(input), input), plan.buffer(input).bytes) << NameOf(op);
    }
  }
}

TEST(Plan, TheArenaDoesNotGrowWithDepth) {
  ASSERT_OK_AND_ASSIGN(const Plan shallow, MakePlan(Decoder(3), kLimits));
  ASSERT_OK_AND_ASSIGN(const Plan deep, MakePlan(Decoder(12), kLimits));
  EXPECT_EQ(deep.arena_bytes, shallow.arena_bytes);
  EXPECT_EQ(deep.groups.at(0).page_bytes, 12 * 2 * kPageTokens * 16 * 2);
}

TEST(Verifier, EntryPointsShareNothingButState) {
  const auto attend = [](bool lasting) {
    GraphBuilder b(kContext);
    const ValueId queries = b.Input(kWidth);
    b.SetEntry("encoder");
    b.AttentionScores(queries, b.CacheWrite(b.Input(kWidth, Rows::Fixed(33)),
                                            {.head_size = kHeadSize, .lasting = lasting}));
    return std::move(b).Finish();
  };
  EXPECT_OK(attend(true));
  EXPECT_THAT(attend(false), FailsWith("is of another entry point"));
}

TEST(Plan, StateIsGroupedByHowLongItIsNeeded) {
  constexpr int kLong = 32768;
  GraphBuilder b(kLong);
  for (const int window : {1024, 0, 1024, kLong}) {
    b.CacheWrite(b.Input(kWidth), {.head_size = kHeadSize, .window = window});
  }
  b.SetEntry("encoder");
  b.CacheWrite(b.Input(kWidth, Rows::Fixed(33)), {.head_size = kHeadSize, .lasting = true});
  ASSERT_OK_AND_ASSIGN(const Plan plan,
                       MakePlan(std::move(b).Finish().value(), {2048, 1, kLong / kPageTokens}));
  using ::testing::FieldsAre, ::testing::SizeIs;
  using enum StateGroup::Kind;
  constexpr size_t kPage = size_t{kPageTokens} * kWidth * 2;
  EXPECT_THAT(plan.groups, ::testing::ElementsAre(
                               FieldsAre(kWindowed, 1024, 0, 32 + 64 + 2, 0, 2 * kPage, SizeIs(2)),
                               FieldsAre(kFull, 0, 0, 1024, 0, 2 * kPage, SizeIs(2)),
                               FieldsAre(kFull, 0, 33, 2, 0, kPage, SizeIs(1))));
}

TEST(Dump, ShowsEverySettingInFull) {
  GraphBuilder b(kContext);
  b.SoftCap(b.Input(2), 30.000002f);
  EXPECT_THAT(ToText(b.graph()), HasSubstr("soft_cap(input.0, cap=30.000002)"));
}

TEST(Demand, WhatFollowsTheLastCacheWriteServesOnlyTheLogits) {
  Graph graph = Decoder(2);
  const auto names = [&] {
    const std::vector<bool> for_outputs = OpsForOutputsOnly(graph);
    std::vector<std::string> found;
    for (size_t i = 0; i < graph.ops.size(); ++i) {
      if (for_outputs[i]) found.push_back(NameOf(graph.ops[i]));
    }
    return found;
  };
  const auto count = [&](const char* name) { return std::ranges::count(names(), name); };
  EXPECT_EQ(count("softmax"), 1);
  EXPECT_EQ(count("rope"), 1);
  EXPECT_EQ(count("product"), 5);
  EXPECT_EQ(count("cache_write"), 0);

  graph.outputs.push_back(std::get<ops::SelectOutputs>(graph.ops.end()[-3]).x);
  EXPECT_THAT(names(), ::testing::IsEmpty());
}

TEST(Reductions, SegmentsCoverTheDepthAndNoneIsEmpty) {
  for (int depth = 1; depth < 60000; depth += 31) {
    const ProductSegments segments = SegmentsOf(depth, /*least_units=*/1 + depth % 4);
    const int length = segments.units_per_segment * kProductUnit;
    ASSERT_LE(segments.count, kMaxProductSegments);
    ASSERT_GE(segments.count * length, depth);
    ASSERT_LT((segments.count - 1) * length, depth);
  }
}

}  // namespace
}  // namespace isofuse::testing
