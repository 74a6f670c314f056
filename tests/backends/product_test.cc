#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using enum Format;

class ProductTest : public BackendTest {
 protected:
  void ExpectInEveryFormat(int depth, int columns, const OpCheck& check = {}) const {
    for (const FormatInfo& format : BasicFormats()) {
      if (depth % format.block_weights != 0) continue;
      TestGraph g;
      Expect(g, g.Linear(g.Input(depth), format.format, columns), check);
    }
  }
};

ISOFUSE_ON_EVERY_BACKEND(ProductTest);

TEST_P(ProductTest, ShortDepths) {
  ExpectInEveryFormat(33, 45);
  ExpectInEveryFormat(96, 131);
  ExpectInEveryFormat(256, 19);
}

TEST_P(ProductTest, DepthsThatEndInAPartialUnit) {
  ExpectInEveryFormat(576, 203);
  ExpectInEveryFormat(896, 77);
  ExpectInEveryFormat(2321, 30);
}

TEST_P(ProductTest, DepthsOfSeveralUnitsASegment) {
  ExpectInEveryFormat(2304, 70);
  ExpectInEveryFormat(4096, 35);
  ExpectInEveryFormat(14336, 21, {.lengths = {70}});
  // Segments too long for a warp's registers, and then a row too long for shared memory.
  for (const int depth : {18944, 30720}) {
    TestGraph g;
    Expect(g, g.Linear(g.Input(depth), kQ4_K, 21), {.lengths = {5}});
  }
}

// Several tiles for each multiprocessor of a large GPU.
TEST_P(ProductTest, ThousandsOfColumns) {
  ExpectInEveryFormat(256, 8519, {.lengths = {70}});
  for (const auto& [format, depth, rows] : {std::tuple(kQ4_K, 2304, 19), {kQ8_0, 256, 300}}) {
    TestGraph g;
    Expect(g, g.Linear(g.Input(depth), format, 6353), {.lengths = {rows}});
  }
}

TEST_P(ProductTest, SubnormalScales) {
  for (const auto& [format, magnitude] : {std::pair(kF16, 1e-5f),
                                          {kQ8_0, 2e-4f},
                                          {kQ4_0, 2e-5f},
                                          {kQ5_0, 3e-5f},
                                          {kQ4_K, 5e-4f},
                                          {kQ6_K, 2e-3f}}) {
    TestGraph g;
    Expect(g, g.Product(g.Input(512), g.Matrix(format, 50, 512, magnitude)));
  }
}

TEST_P(ProductTest, ActivationsBeyondTheRangeOfF16) {
  const auto outliers = [](const InputCell& cell) {
    return cell.normal * (cell.column % 97 == cell.position % 128 ? 3e5f : 1);
  };
  ExpectInEveryFormat(512, 50, {.fill = outliers});
  ExpectInEveryFormat(512, 50, {.fill = [](const InputCell& cell) { return cell.normal * 1e6f; }});
}

TEST_P(ProductTest, FeedForwardActivationsAbove65504) {
  TestGraph g;
  const ValueId x = g.Input(256);
  const ValueId sum = g.Add(x, g.Linear(g.Gated(x, kQ4_K, kQ4_K, 512), kQ6_K, 256));
  Expect(g, g.Norm(sum),
         {.rules = {"gated_product", "product_residual", "add_rms_norm"},
          .fill = [](const InputCell& cell) { return cell.normal * 400; }});
}

TEST_P(ProductTest, ResidualsOf40000IntoANormAndAProduct) {
  TestGraph g;
  const ValueId a = g.Input(576);
  Expect(g, g.Linear(g.Norm(g.Add(a, g.Input(576))), kQ8_0, 50),
         {.rules = {"add_rms_norm", "norm_product"},
          .fill = [](const InputCell& cell) { return 40000 + 100 * cell.normal; }});
}

TEST_P(ProductTest, WithBiasResidualAndSquares) {
  for (const FormatInfo& format : BasicFormats()) {
    const int columns = format.format == kQ4_0 ? 2309 : 203;
    TestGraph g;
    const ValueId residual = g.Input(columns);
    const ValueId sum = g.Add(residual, g.Linear(g.Input(256), format.format, columns, true));
    g.Output(sum);
    Expect(g, g.Norm(sum), {.rules = {"product_bias", "product_residual", "add_rms_norm"}});
  }
}

TEST_P(ProductTest, WithNormOfAllRowsAndOfOutputs) {
  for (const auto& [format, depth] :
       {std::pair(kF32, 33), {kBF16, 576}, {kQ5_0, 896}, {kQ6_K, 2304}, {kQ4_K, 4096}}) {
    TestGraph g;
    const ValueId a = g.Input(depth);
    const ValueId normed = g.Norm(g.Add(a, g.Input(depth)));
    g.Output(g.Linear(normed, format, 37));
    Expect(g, g.Linear(g.SelectOutputs(normed), format, 101), {.rules = {"norm_product"}});
  }
}

TEST_P(ProductTest, OfSelectedRows) {
  TestGraph g;
  Expect(g, g.Linear(g.SelectOutputs(g.Input(96)), kQ8_0, 131));
}

TEST_P(ProductTest, GatedInEveryFormat) {
  for (const FormatInfo& format : BasicFormats()) {
    TestGraph g;
    const int depth = format.block_weights == 256 ? 768 : 576;
    const ValueId a = g.Input(depth);
    Expect(g, g.Gated(g.Norm(g.Add(a, g.Input(depth))), format.format, format.format, 139),
           {.rules = {"gated_product", "norm_product"}});
  }
}

TEST_P(ProductTest, GatedWithMixedFormatsAndBiases) {
  TestGraph g;
  Expect(g, g.Gated(g.Input(256), kQ4_K, kQ6_K, 4357, true),
         {.rules = {"gated_product", "product_bias"}, .lengths = {70}});
}

}  // namespace
}  // namespace isofuse::testing
