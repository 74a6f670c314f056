// The formats beyond BasicFormats, each through every op that reads a matrix; scaled weights; and
// extreme numbers in all formats.
#include <cmath>
#include <cstring>
#include <limits>

#include "graph/arithmetic.h"
#include "tests/backends/backend_test.h"
#include "tests/backends/rig.h"

namespace isofuse::testing {
namespace {

using enum Format;

class FormatTest : public BackendTest {
 protected:
  // At `tiny`, the format's scales are subnormal in f16.
  void ExpectFormat(Format format, float tiny) const {
    const int odd_depth = RoundUp(format == kF8_E4M3 ? 603 : 576 + 1, Info(format).block_weights);
    ExpectProduct(format, odd_depth, 203, 0.04f);
    ExpectProduct(format, 2304, 35, 0.02f);
    ExpectProduct(format, 512, 50, tiny);
    ExpectLayer(format, RoundUp(odd_depth, 32));
    ExpectExperts(format);
  }

  // One token times `weight`. A row's result must be finite exactly if all its weights are, and
  // then right.
  void ExpectRows(const Weight& weight) const {
    std::vector<float> input(weight.columns);
    for (int i = 0; i < weight.columns; ++i) input[i] = static_cast<float>(i % 3 - 1) / 64;
    TestGraph g;
    const ValueId x = g.Input(weight.columns);
    const ValueId product = g.Product(x, g.Constant(weight));
    g.Output(product);
    ASSERT_OK_AND_ASSIGN(Graph graph, std::move(g).Finish());
    ASSERT_OK_AND_ASSIGN(const Rig rig, Rig::Create(backend(), std::move(graph),
                                                    {.tokens = 1, .outputs = 1, .pages = 1}));
    ASSERT_OK(rig.Write(x, input));
    ASSERT_OK(rig.Run({.runs = {{.tokens = {0}}}}));
    ASSERT_OK_AND_ASSIGN(const std::vector<float> results, rig.Read(product, 1));

    std::vector<float> weights(weight.columns);
    for (int row = 0; row < weight.rows; ++row) {
      weight.DecodeRow(row, weights);
      double sum = 0;
      double squares = 0;
      for (int i = 0; i < weight.columns; ++i) {
        sum += double{weights[i]} * input[i];
        squares += std::pow(weights[i] / 64.0, 2);
      }
      ASSERT_EQ(std::isfinite(results[row]), std::isfinite(sum)) << "row " << row;
      if (!std::isfinite(sum)) continue;
      ASSERT_NEAR(results[row], sum, 4 * kF16Tolerance * std::sqrt(squares)) << "row " << row;
    }
  }

 private:
  void ExpectExperts(Format format) const {
    TestGraph g;
    g.CentreGroups();
    const ops::Route route = g.Route(g.Input(3), 2, /*among_chosen=*/true);
    Expect(g, g.GatedExperts(g.Input(256), route, format, 43),
           {.rules = {"gated_product"}, .lengths = {20, 1}});
  }

  void ExpectProduct(Format format, int depth, int columns, float magnitude) const {
    TestGraph g;
    const ValueId x = g.Input(depth);
    Expect(g, g.Product(x, g.Matrix(format, columns, depth, magnitude)), {.lengths = {140, 1, 37}});
  }

  // The blocks do not feed each other, so that their errors do not add up.
  void ExpectLayer(Format format, int width) const {
    TestGraph g;
    g.CentreGroups();
    const ValueId x = g.Embed(g.Matrix(format, 203, width, 1));
    const ValueId normed = g.Norm(x);
    g.Output(x);
    g.Output(g.SelfAttention(normed, {{64, 2, 1}, format, kQ8_0, format}));
    g.Output(g.Gated(normed, format, format, 139));
    const ValueId residual = g.Input(203);
    Expect(g, g.Norm(g.Add(residual, g.Linear(x, format, 203, true))),
           {.rules = {"qkv_rope_cache", "gated_product", "product_bias", "product_residual",
                      "norm_product"},
            .lengths = {66, 1, 9}});
  }
};

// Rows of random weights, in whose last block two bytes are overwritten: one row for each place and
// each pattern. A last row ends in a block of ones.
Weight Defaced(Format format) {
  // NaN, infinity and the largest f16; infinity in f32 and bf16; 2^48 in MXFP4; NaN in the rest.
  constexpr uint16_t kPatterns[] = {0x7e00, 0xfc00, 0x7bff, 0x7f80, 0xb0b0, 0xffff};
  constexpr int kCount = std::size(kPatterns);
  const int block_bytes = std::max(Info(format).block_bytes, 2);
  const int places = CeilDiv(block_bytes - 1, 2);
  Weight weight = TestGraph().RandomWeight(format, places * kCount + 1, 512, 0.5f);
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(weight.data.begin(), weight.data.end());
  for (int row = 0; row < places * kCount; ++row) {
    std::byte* block = bytes->data() + (row + 1) * weight.row_bytes() - block_bytes;
    std::memcpy(block + row / kCount * 2, &kPatterns[row % kCount], 2);
  }
  std::fill(bytes->end() - block_bytes, bytes->end(), std::byte{0xff});
  weight.data = *bytes;
  weight.owner = bytes;
  return weight;
}

std::vector<float> VariedScales(int count) {
  std::vector<float> scales(count);
  for (int i = 0; i < count; ++i) scales[i] = 1e-3f * static_cast<float>(1 + i * 7 % 11);
  return scales;
}

ISOFUSE_ON_EVERY_BACKEND(FormatTest);

TEST_P(FormatTest, Q41) { ExpectFormat(kQ4_1, 2e-5f); }
TEST_P(FormatTest, Q51) { ExpectFormat(kQ5_1, 3e-5f); }
TEST_P(FormatTest, Q2K) { ExpectFormat(kQ2_K, 5e-5f); }
TEST_P(FormatTest, Q3K) { ExpectFormat(kQ3_K, 1e-4f); }
TEST_P(FormatTest, Q5K) { ExpectFormat(kQ5_K, 1e-3f); }
TEST_P(FormatTest, Iq4Nl) { ExpectFormat(kIQ4_NL, 2e-4f); }
TEST_P(FormatTest, Iq4Xs) { ExpectFormat(kIQ4_XS, 2e-3f); }
TEST_P(FormatTest, Mxfp4) { ExpectFormat(kMXFP4, 1e-7f); }
TEST_P(FormatTest, Iq1S) { ExpectFormat(kIQ1_S, 3e-5f); }
TEST_P(FormatTest, Iq1M) { ExpectFormat(kIQ1_M, 3e-5f); }
TEST_P(FormatTest, Iq2Xxs) { ExpectFormat(kIQ2_XXS, 1e-4f); }
TEST_P(FormatTest, Iq2Xs) { ExpectFormat(kIQ2_XS, 1e-4f); }
TEST_P(FormatTest, Iq2S) { ExpectFormat(kIQ2_S, 1e-4f); }
TEST_P(FormatTest, Iq3Xxs) { ExpectFormat(kIQ3_XXS, 3e-4f); }
TEST_P(FormatTest, Iq3S) { ExpectFormat(kIQ3_S, 3e-4f); }
TEST_P(FormatTest, Tq1) { ExpectFormat(kTQ1_0, 3e-6f); }
TEST_P(FormatTest, Tq2) { ExpectFormat(kTQ2_0, 3e-6f); }
TEST_P(FormatTest, Q10) { ExpectFormat(kQ1_0, 3e-6f); }
TEST_P(FormatTest, Q20) { ExpectFormat(kQ2_0, 3e-6f); }
TEST_P(FormatTest, Nvfp4) { ExpectFormat(kNVFP4, 1e-7f); }
TEST_P(FormatTest, Fp8) { ExpectFormat(kF8_E4M3, 1e-7f); }

TEST_P(FormatTest, PatchesOfScales) {
  TestGraph g;
  const auto matrix = [&](Format format, int patch_rows, int patch_columns) {
    const int count = CeilDiv(150, patch_rows) * CeilDiv(416, patch_columns);
    const Weight whole = g.RandomWeight(format, 150, 416, 100);
    return g.Constant(
        whole.Scaled(VariedScales(count), patch_rows, patch_columns).RowRange(9, 139));
  };
  const ValueId x = g.Input(416);
  g.Output(g.Embed(matrix(kF8_E4M3, 128, 128)));
  g.Output(g.Product(x, matrix(kQ8_0, 50, 416)));
  g.Output(g.Product(x, matrix(kF8_E4M3, 7, 64)));
  const ValueId gate = g.Silu(g.Product(x, matrix(kF8_E4M3, 1, 416)));
  Expect(g, g.Multiply(gate, g.Product(x, matrix(kF8_E4M3, 128, 128))),
         {.rules = {"gated_product"}, .lengths = {66, 1}});
}

TEST_P(FormatTest, ExtremeNumbersInBlocks) {
  for (const FormatInfo& format : AllFormats()) {
    SCOPED_TRACE(format.name);
    const Weight weight = Defaced(format.format);
    ASSERT_FALSE(std::isfinite(weight.Decode().back()));
    ExpectRows(weight);
  }
}

TEST_P(FormatTest, ExtremeScales) {
  const std::vector<float> extremes = {std::numeric_limits<float>::quiet_NaN(),
                                       -std::numeric_limits<float>::infinity(), 1e20f, 1e-20f, 0};
  for (const Format format : {kF8_E4M3, kNVFP4}) {
    ExpectRows(TestGraph().RandomWeight(format, 5, 256, 1).Scaled(extremes, 1, 256));
  }
  std::vector<float> patches;
  for (const float extreme : extremes) patches.insert(patches.end(), {1, extreme});
  ExpectRows(TestGraph().RandomWeight(kF8_E4M3, 5, 256, 1).Scaled(patches, 1, 128));
}

// 0x38, 0x40 and 0xb0 are 1, 2 and -1/2.
TEST(ScaledWeight, MultipliesEachPatch) {
  std::vector<std::byte> bytes;
  for (const int code : {0x38, 0x40, 0xb0}) bytes.insert(bytes.end(), 65, std::byte(code));
  const Weight stored = {.format = kF8_E4M3, .rows = 3, .columns = 65, .data = bytes};
  std::vector<float> row(65);
  const Weight rest = stored.Scaled({2, 3, 5, 7}, 2, 64).RowRange(1, 2);
  rest.DecodeRow(0, row);
  EXPECT_THAT(std::span(row).last(2), ::testing::ElementsAre(4, 6));
  rest.DecodeRow(1, row);
  EXPECT_THAT(std::span(row).last(2), ::testing::ElementsAre(-2.5, -3.5));

  EXPECT_TRUE(rest.HasValidScales());
  EXPECT_FALSE(stored.Scaled({2, 3, 5}, 2, 64).HasValidScales());
  EXPECT_FALSE(stored.Scaled({2, 3}, 3, 33).HasValidScales());
  EXPECT_FALSE(stored.Scaled({2}, 0, 65).HasValidScales());
}

}  // namespace
}  // namespace isofuse::testing
