#include <limits>

#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using RowOpsTest = BackendTest;
ISOFUSE_ON_EVERY_BACKEND(RowOpsTest);

TEST_P(RowOpsTest, ElementwiseOps) {
  for (const int columns : {1, 33, 576, 1027}) {
    TestGraph g;
    const ValueId a = g.Input(columns);
    const ValueId b = g.Input(columns);
    g.Output(g.Add(a, b));
    g.Output(g.AddBias(a, g.Vector(columns, 0, 1)));
    g.Output(g.Multiply(a, b));
    g.Output(g.Scale(a, -0.37f));
    g.Output(g.Silu(g.SelectOutputs(b)));
    Expect(g, g.Silu(a), {.tolerance = kF32Tolerance});
  }
}

TEST_P(RowOpsTest, SiluOfLargeValues) {
  TestGraph g;
  const auto fill = [](const InputCell& cell) {
    return cell.normal * (cell.position % 2 ? 1e5f : 50);
  };
  Expect(g, g.Silu(g.Input(77)), {.tolerance = kF32Tolerance, .fill = fill});
}

TEST_P(RowOpsTest, EmbeddingOfEveryFormat) {
  for (const FormatInfo& format : BasicFormats()) {
    for (const int width : {33, 576, 768}) {
      if (width % format.block_weights != 0) continue;
      TestGraph g;
      const ValueId x = g.Embed(g.Matrix(format.format, 203, width, 0.05f));
      g.Output(x);
      Expect(g, g.Norm(x), {.rules = {"add_rms_norm"}});
    }
  }
}

TEST_P(RowOpsTest, NormOfRowsAndOfHeads) {
  for (const auto& [columns, group] :
       {std::pair(33, 33), {896, 896}, {4096, 4096}, {96, 32}, {448, 64}, {384, 128}}) {
    TestGraph g;
    Expect(g, g.NormGroups(g.Input(columns), group), {.tolerance = kF32Tolerance});
  }
}

TEST_P(RowOpsTest, NormOfZerosAndTinyValuesUsesEpsilon) {
  TestGraph g;
  const auto fill = [](const InputCell& cell) {
    return cell.position % 2 ? cell.normal / 1e3f : 0;
  };
  Expect(g, g.Norm(g.Input(100)), {.tolerance = kF32Tolerance, .fill = fill});
}

TEST_P(RowOpsTest, NormWithGainsOfEveryFormat) {
  for (const FormatInfo& format : BasicFormats()) {
    TestGraph g;
    const ValueId biased = g.AddBias(g.Input(256), g.Matrix(format.format, 1, 256, 1));
    Expect(g, g.RmsNorm(biased, g.Matrix(format.format, 1, 256, 1), 1e-6f),
           {.tolerance = kF32Tolerance, .lengths = {12}});
  }
}

TEST_P(RowOpsTest, NormIsTheSameInStepsOf255And256) {
  for (const int rows : {255, 256}) {
    TestGraph g;
    const ValueId a = g.Input(576);
    const ValueId shared = g.Add(a, a);  // With two norms, it keeps its partial sums.
    g.Output(g.Norm(shared));
    g.Output(g.Norm(shared));
    Expect(g, g.Norm(g.Add(a, g.Input(576))),
           {.rules = {"add_rms_norm", "add_lone_norm"},
            .tolerance = kF32Tolerance,
            .lengths = {rows}});
  }
}

TEST_P(RowOpsTest, ChainsOfAddsIntoANorm) {
  for (const auto& [columns, terms] : {std::pair(33, 2), {2304, 2}, {896, 3}, {100, 8}, {45, 11}}) {
    TestGraph g;
    ValueId sum = g.Input(columns);
    for (int term = 1; term < terms; ++term) sum = g.Add(sum, g.Input(columns));
    g.Output(sum);
    Expect(g, g.Norm(sum), {.rules = {"add_rms_norm"}, .tolerance = kF32Tolerance});
  }
}

TEST_P(RowOpsTest, AddIntoALoneNorm) {
  for (const int columns : {2, 1027, 4096, 16388}) {
    TestGraph g;
    const ValueId a = g.Input(columns);
    const ValueId sum = g.Add(a, g.Input(columns));
    g.Output(sum);
    Expect(g, g.Norm(sum),
           {.rules = {"add_lone_norm"},
            .tolerance = kF32Tolerance,
            .lengths = {columns < 5000 ? 140 : 5, 1}});
  }
}

TEST_P(RowOpsTest, ResidualsOf40000BeforeANorm) {
  TestGraph g;
  const ValueId a = g.Input(576);
  g.Output(g.Norm(g.Add(g.Add(a, a), a)));
  const auto fill = [](const InputCell& cell) { return 40000 + 100 * cell.normal; };
  Expect(g, g.Norm(g.Add(a, g.Input(576))),
         {.rules = {"add_rms_norm"}, .tolerance = kF32Tolerance, .fill = fill});
}

TEST_P(RowOpsTest, RopeWithATableNarrowerThanTheHead) {
  for (const ops::Pairing pairing : {ops::Pairing::kHalves, ops::Pairing::kAdjacent}) {
    TestGraph g;
    const ops::Rotation narrow = {g.Rotation(18, pairing).table, pairing, 23};
    Expect(g, g.Rope(g.Input(3 * 64), narrow), {.tolerance = kF32Tolerance});
  }
}

TEST_P(RowOpsTest, RopeInBothPairings) {
  for (const ops::Pairing pairing : {ops::Pairing::kHalves, ops::Pairing::kAdjacent}) {
    for (const int size : {6, 32, 64, 128}) {
      TestGraph g;
      Expect(g, g.Rope(g.Input(3 * size), g.Rotation(size, pairing)), {.tolerance = kF32Tolerance});
    }
  }
}

TEST_P(RowOpsTest, SoftmaxOfUnalignedGroups) {
  for (const int width : {1, 7, 33, 128, 1031}) {
    TestGraph g;
    const auto fill = [](const InputCell& cell) { return 1000 + 4 * cell.normal; };
    Expect(g, g.Softmax(g.Input(3 * width), width), {.tolerance = kF32Tolerance, .fill = fill});
  }
}

TEST_P(RowOpsTest, SoftmaxOfAFullyMaskedGroupIsZeros) {
  TestGraph g;
  const auto fill = [](const InputCell& cell) {
    const bool masked = cell.position % 2 == 0 || cell.column < 45 + cell.position % 40;
    return masked ? -std::numeric_limits<float>::infinity() : cell.normal;
  };
  Expect(g, g.Softmax(g.Input(90), 45), {.tolerance = kF32Tolerance, .fill = fill});
}

TEST_P(RowOpsTest, CausalMask) {
  TestGraph g(263);
  Expect(g, g.CausalMask(g.Input(2 * 263)), {.tolerance = 0});
}

}  // namespace
}  // namespace isofuse::testing
