#include "backends/cuda/lowering/step_encoding.h"

#include <numeric>
#include <vector>

#include "gmock/gmock.h"

namespace isofuse::cuda {
namespace {

using ::testing::FieldsAre;

TokenRun RunAt(int position, int tokens, PageId first_page) {
  TokenRun run = {position,
                  std::vector<TokenId>(tokens, 5),
                  {PageTable(CeilDiv(position + tokens, kPageTokens))}};
  std::iota(run.pages[0].begin(), run.pages[0].end(), first_page);
  return run;
}

struct Encoded {
  Encoded(const Step& step, int context, StateGroup group = {}, int contexts = 1)
      : plan{.graph = {.context = context},
             .limits = {step.rows(), step.rows(), contexts * CeilDiv(context, kPageTokens)},
             .groups = {std::move(group)}},
        block(MaxEncodedBytes(plan)),
        size(EncodeGroup(step, plan, 0, block.data())),
        tables(TablesIn(block.data(), size.shape)) {}

  Plan plan;
  std::vector<std::byte> block;
  EncodedGroup size;
  StepTables tables;
};

TEST(StepEncoding, ShortRunsBecomeSpansAndLongOnesTiles) {
  const auto [plan, block, size, tables] =
      Encoded({{RunAt(300, 1, 100), RunAt(10, 130, 200)}, {{.row = 130}}}, 400);
  EXPECT_THAT(size.shape, FieldsAre(131, 1, 2, true, true, true));
  EXPECT_EQ(tables.rows[0].slot, 109 * kPageTokens + 12);
  EXPECT_EQ(tables.outputs[0].position, 139);

  ASSERT_EQ(*tables.span_count, 2);
  EXPECT_THAT(tables.row_spans[0], FieldsAre(0, 2));
  EXPECT_EQ(tables.row_spans[1].count, 0);
  EXPECT_EQ(tables.spans[1].keys, 301 - kAttentionSpan);
  EXPECT_EQ(tables.spans[1].pages[1], 109);

  // The tile with the most keys comes first.
  EXPECT_THAT(tables.tiles[0], FieldsAre(129, 2, 138, tables.rows[1].first_page));
  EXPECT_THAT(tables.tiles[1], FieldsAre(1, 128, 10, tables.rows[1].first_page));
  EXPECT_EQ(tables.pages[tables.rows[1].first_page + 4], 204);
}

TEST(StepEncoding, InTheViewOfWholeRunsEachRowStandsAtItsRunsEnd) {
  const Step step = {{RunAt(0, 3, 100), RunAt(0, 130, 200)}};
  const Plan plan = {.graph = {.context = 400, .bidirectional = true},
                     .limits = {step.rows(), 1, 1 << 20},
                     .groups = {StateGroup()}};
  std::vector<std::byte> block(MaxEncodedBytes(plan));
  const TableShape shape = EncodeGroup(step, plan, kWholeRunsGroup, block.data()).shape;
  const StepTables tables = TablesIn(block.data(), shape);
  ASSERT_EQ(*tables.span_count, 3);
  EXPECT_EQ(tables.spans[0].keys, 3);
  ASSERT_EQ(shape.tiles, 2);
  EXPECT_EQ(tables.tiles[0].first_position, 129);
  EXPECT_EQ(tables.tiles[1].first_position, 129);
  EXPECT_EQ(tables.pages[tables.tiles[1].first_page + 4], 204);
}

TEST(StepEncoding, AWindowListsOnlyTheSpansThatItReaches) {
  const Encoded encoded({{RunAt(1030, 1, 0)}}, 2000, {StateGroup::Kind::kWindowed, 100});
  ASSERT_EQ(*encoded.tables.span_count, 2);
  EXPECT_EQ(encoded.tables.spans[0].first_key, 768);
  EXPECT_EQ(encoded.tables.spans[1].pages[0], 32);
}

TEST(StepEncoding, RowsPastTheLimitOfSpansGoToTiles) {
  constexpr int kContext = 128 * kAttentionSpan;
  constexpr int kFitting = kMaxKeySpans / 128;
  const Encoded encoded({std::vector(kFitting + 3, RunAt(kContext - 1, 1, 0))}, kContext);
  EXPECT_EQ(*encoded.tables.span_count, kMaxKeySpans);
  EXPECT_EQ(encoded.size.shape.tiles, 3);
  EXPECT_LE(encoded.size.bytes, encoded.block.size());
}

TEST(StepEncoding, ACacheForManySequencesHasSpansForAllOfThem) {
  constexpr int kContext = 32 * kAttentionSpan;
  const Encoded encoded({std::vector(kMostSequences, RunAt(kContext - 1, 1, 0))}, kContext, {}, 3);
  EXPECT_EQ(*encoded.tables.span_count, 32 * kMostSequences);
  EXPECT_EQ(encoded.size.shape.tiles, 0);
  EXPECT_LE(encoded.size.bytes, encoded.block.size());
}

}  // namespace
}  // namespace isofuse::cuda
