#include "backends/vulkan/driver/device_table.h"

#include "backends/vulkan/driver/matrix_extension.h"
#include "tests/backends/vulkan/vulkan_test.h"

namespace isofuse::vulkan {
namespace {

using ::testing::ElementsAre;

std::vector<int> Subgroups(const Settings& s) {
  return {s.product_subgroup, s.attention_subgroup, s.softmax_subgroup, s.row_subgroup};
}

TEST(DeviceTable, Rdna2HasSubgroupsOf32ButForSoftmax) {
  const TableChoice choice = ConsultTable(Radeon6800());
  EXPECT_STREQ(choice.row, "AMD RDNA1 and RDNA2");
  EXPECT_FALSE(choice.tested);
  EXPECT_THAT(Subgroups(choice.settings), ElementsAre(32, 32, 64, 32));
}

TEST(DeviceTable, OtherAmdGenerationsKeepTheDriversSubgroup) {
  DeviceFacts rdna3 = Radeon6800();
  rdna3.mixed_sign_dot = true;
  DeviceFacts vega = Radeon6800();
  vega.min_subgroup = 64;
  for (const DeviceFacts& device : {rdna3, vega}) {
    EXPECT_STREQ(ConsultTable(device).row, "any other device");
    EXPECT_THAT(Subgroups(ConsultTable(device).settings), ElementsAre(64, 64, 64, 64));
  }
}

TEST(DeviceTable, IntelTurnsAFusionOff) {
  const TableChoice choice = ConsultTable({.vendor = kIntel,
                                           .kind = DeviceKind::kIntegrated,
                                           .unified_memory = true,
                                           .min_subgroup = 8});
  EXPECT_FALSE(choice.tested);
  EXPECT_FALSE(choice.settings.add_rms_norm);
  EXPECT_TRUE(choice.settings.mapped);
  EXPECT_LT(choice.settings.submission_gflop, ConsultTable(Radeon6800()).settings.submission_gflop);
}

TEST(DeviceTable, MatricesAreUsedOnlyWhereTheyExist) {
  EXPECT_TRUE(ConsultTable({.vendor = kNvidia, .matrices = true}).settings.matrices);
  EXPECT_FALSE(ConsultTable({.vendor = kNvidia}).settings.matrices);
}

MatrixShape Bytes(uint32_t rows, uint32_t columns, uint32_t depth) {
  constexpr uint32_t kByte = MatrixShape::kSignedByte;
  constexpr uint32_t kWord = MatrixShape::kSignedWord;
  return {.rows = rows,
          .columns = columns,
          .depth = depth,
          .left = kByte,
          .right = kByte,
          .sums = kWord,
          .result = kWord};
}

TEST(DeviceTable, TakesTheLargestIntegerShapeThatFits) {
  MatrixShape saturating = Bytes(32, 16, 32);
  saturating.saturating = VK_TRUE;
  EXPECT_FALSE(ChooseIntegerShape(std::array{MatrixShape(), saturating, Bytes(64, 64, 32)}));
  const DeviceFacts intel = {
      .vendor = kIntel,
      .min_subgroup = 8,
      .integer_shape = ChooseIntegerShape(std::array{Bytes(8, 8, 32), Bytes(8, 16, 32)})};
  EXPECT_THAT(intel.integer_shape, ::testing::Optional(::testing::FieldsAre(8, 16, 32)));
  Settings settings = ConsultTable(intel).settings;
  EXPECT_TRUE(settings.integer_matrices);
  ASSERT_OK(Override("subgroup=8", intel, settings));
  EXPECT_FALSE(settings.integer_matrices);
}

TEST(Overrides, ApplyInOrderAndReadBack) {
  const Settings table = ConsultTable(Radeon6800()).settings;
  Settings settings = table;
  ASSERT_OK(Override("subgroup=64, row_subgroup = 32,,add_rms_norm=off", Radeon6800(), settings));
  EXPECT_THAT(Subgroups(settings), ElementsAre(64, 64, 64, 32));
  EXPECT_FALSE(settings.add_rms_norm);

  Settings again = table;
  ASSERT_OK(Override(Differences(table, settings), Radeon6800(), again));
  EXPECT_EQ(again, settings);
}

TEST(Overrides, NameWhatTheDeviceAllows) {
  const auto attempt = [](const char* text) {
    Settings settings;
    return Override(text, Radeon6800(), settings);
  };
  EXPECT_THAT(attempt("subgroup=16"), FailsWith("RX 6800, product_subgroup can be 32 or 64"));
  EXPECT_THAT(attempt("matrices=on"), FailsWith("matrices can be off, not 'on'"));
  EXPECT_THAT(attempt("mapped=on"), FailsWith("mapped can be off"));
  EXPECT_THAT(attempt("decode_tiles=3"), FailsWith("1 or 2 or 4, not '3'"));
  EXPECT_THAT(attempt("unroll"), FailsWith("off or on, not ''"));
  EXPECT_THAT(attempt("warp=32"),
              FailsWith("no Vulkan setting 'warp'; the settings are subgroup,"));
}

}  // namespace
}  // namespace isofuse::vulkan
