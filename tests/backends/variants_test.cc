// What families other than Llama's need, one feature a test.
#include <array>

#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using enum Format;

class VariantsTest : public BackendTest {
 protected:
  void ExpectSelfAttention(const QkvOptions& options, double tolerance = kF16Tolerance) const {
    TestGraph g(70);
    Expect(
        g, g.SelfAttention(g.Input(96), options),
        {.rules = {"qkv_rope_cache", "attention"}, .tolerance = tolerance, .lengths = {70, 1, 9}});
  }

  void ExpectHeadsOf(int size) const {
    ExpectAttention({size, 1, 1}, {});
    ExpectSelfAttention({.heads = {size, 2, 2}, .head_norms = true});
  }
};

ISOFUSE_ON_EVERY_BACKEND(VariantsTest);

float SmallAndLarge(const InputCell& cell) {
  return cell.normal * std::array{1e-3f, 1.0f, 30.0f, 1e15f}[cell.position % 4];
}

TEST_P(VariantsTest, Gelu) {
  TestGraph g;
  Expect(g, g.Gelu(g.Input(77)), {.tolerance = kF32Tolerance, .fill = SmallAndLarge});
}

TEST_P(VariantsTest, GatedProductWithGelu) {
  TestGraph g;
  const ValueId x = g.Input(256);
  const ValueId gate = g.Gelu(g.Linear(x, kQ4_K, 139));
  Expect(g, g.Multiply(gate, g.Linear(x, kQ4_K, 139)), {.rules = {"gated_product"}});
}

TEST_P(VariantsTest, SoftCap) {
  TestGraph g;
  const ValueId x = g.Input(1027);
  g.Output(g.SoftCap(g.SelectOutputs(x), 30));
  Expect(g, g.SoftCap(x, 2), {.tolerance = kF32Tolerance, .fill = SmallAndLarge});
}

TEST_P(VariantsTest, NormIntoAnAdd) {
  for (const int columns : {33, 2304}) {
    TestGraph g;
    const ValueId residual = g.Input(columns);
    const ValueId sum = g.Add(g.Norm(g.Linear(g.Input(96), kQ8_0, columns)), residual);
    g.Output(sum);
    Expect(g, g.Norm(sum), {.rules = {"norm_add"}, .lengths = {70, 1}});
  }
}

TEST_P(VariantsTest, HeadsOf96) { ExpectHeadsOf(96); }
TEST_P(VariantsTest, HeadsOf256) { ExpectHeadsOf(256); }

TEST_P(VariantsTest, QkvWithoutRope) {
  TestGraph g(70);
  const ValueId x = g.Input(96);
  const ValueId queries = g.Linear(x, kF32, 128, true);
  const ValueId keys = g.Linear(x, kF32, 128, true);
  Expect(g, g.Attend(queries, keys, g.Linear(x, kF32, 128, true), 64),
         {.rules = {"qkv_rope_cache"}, .lengths = {70, 1}});
}

TEST_P(VariantsTest, WindowMask) {
  TestGraph g(263);
  Expect(g, g.CausalMask(g.Input(2 * 263), 40), {.tolerance = 0});
}

TEST_P(VariantsTest, AttentionInAWindow) {
  for (const int window : {1, 5, 32, 33}) ExpectAttention({32, 3, 1}, {.window = window});
  for (const int window : {100, 300})
    ExpectAttention({64, 1, 1}, {.window = window}, {.lengths = {830, 33}});
}

// Each key outscores all after it by far, so one that leaked into the window would take over.
TEST_P(VariantsTest, KeysBeforeTheWindowWithHugeScores) {
  const auto fill = [](const InputCell& cell) {
    return std::array{16.0f, static_cast<float>(-cell.position), cell.normal}[cell.input];
  };
  ExpectAttention({64, 3, 1}, {.window = 45}, {.fill = fill});
}

TEST_P(VariantsTest, AttentionWithASoftCap) {
  ExpectAttention({64, 2, 2}, {.soft_cap = 1.5f});
  const auto fill = [](const InputCell& cell) { return cell.input == 2 ? cell.normal : 32; };
  ExpectAttention({128, 1, 1}, {.soft_cap = 50}, {.lengths = {70}, .fill = fill});
}

TEST_P(VariantsTest, AttentionWithAWindowAndASoftCap) {
  ExpectAttention({32, 2, 1}, {.window = 70, .soft_cap = 2});
}

TEST_P(VariantsTest, QuantisedCache) {
  ExpectAttention({32, 3, 2}, {.cache = kQ8_0});
  ExpectAttention({128, 1, 2}, {.cache = kQ8_0});
  // Rounding in the products moves a few numbers to the next code.
  ExpectSelfAttention({.heads = {64, 2, 2}, .attention = {.cache = kQ8_0}}, 1e-2);
}

TEST_P(VariantsTest, QuantisedCacheOfZerosAndHugeValues) {
  const auto fill = [](const InputCell& cell) {
    if (cell.input != 0 && cell.position % 3 == 1) return 0.0f;
    return cell.normal * (cell.input == 2 ? 5e6f : 1);
  };
  ExpectAttention({64, 1, 1}, {.cache = kQ8_0}, {.lengths = {70}, .fill = fill});
}

TEST_P(VariantsTest, EmbeddingOfPositions) {
  TestGraph g;
  g.Output(g.EmbedPositions(g.Matrix(kQ8_0, TestGraph::kDefaultContext, 96, 1)));
  Expect(g, g.EmbedPositions(g.Matrix(kF32, 400, 33, 1)));
}

TEST_P(VariantsTest, LayerNorm) {
  for (const int columns : {1, 33, 768, 4099}) {
    for (const float mean : {0.0f, 1e4f}) {
      TestGraph g;
      const auto fill = [mean](const InputCell& cell) { return mean + cell.normal; };
      Expect(g, g.CentredNorm(g.Input(columns)),
             {.tolerance = kF32Tolerance, .lengths = {70}, .fill = fill});
    }
  }
}

TEST_P(VariantsTest, AddIntoALayerNorm) {
  TestGraph g;
  const ValueId a = g.Input(203);
  const ValueId sum = g.Add(a, g.Input(203));
  g.Output(sum);
  Expect(g, g.CentredNorm(sum), {.rules = {"add_layer_norm"}, .tolerance = kF32Tolerance});
}

}  // namespace
}  // namespace isofuse::testing
