// Images and encoders: ops on rows that are not tokens, and the attention that goes with them.
#include <limits>

#include "tests/backends/backend_test.h"
#include "tests/backends/rig.h"

namespace isofuse::testing {
namespace {

using ops::Activation;
using ops::Sweep;

constexpr float kHidden = -std::numeric_limits<float>::infinity();

class FixedRowsTest : public BackendTest {
 protected:
  static ValueId Attend(TestGraph& g, Rows queries, Rows keys, Heads heads,
                        AttentionOptions options, bool masked = false) {
    const ValueId q = g.Input(heads.size * heads.group * heads.cached, queries);
    const ValueId k = g.Input(heads.size * heads.cached, keys);
    const ValueId v = g.Input(heads.size * heads.cached, keys);
    if (masked) options.mask = g.Input(g.graph().positions(k), queries);
    return g.Attend(q, k, v, heads.size, options);
  }

  // Hides whole rows, whole pieces and spans, and single keys.
  static float WithHoles(const InputCell& cell) {
    const bool hidden =
        cell.position % 5 == 1 || cell.column < cell.position % 3 * 130 || cell.normal > 1;
    return cell.input == 3 && hidden ? kHidden : cell.normal;
  }

  // Requires op(rows) to give a row the same bits among `many` rows as among three.
  void ExpectSameBitsAmong(int many, int width, auto op) const {
    TestGraph g;
    const WeightId vector = g.Vector(width, 1, 0.2f);
    for (const int rows : {3, many}) g.Output(op(g, g.Input(width, Rows::Fixed(rows)), vector));
    const std::vector<float> three = g.graph()[g.Matrix(Format::kF32, 3, width, 4)].Decode();
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(g).Finish());
    ASSERT_OK_AND_ASSIGN(const Rig rig, Rig::Create(backend(), graph, {.tokens = 1}));
    const auto repeated = [&](const std::vector<float>& rows) {
      std::vector<float> all;
      for (int i = 0; i < many / 3; ++i) all.insert(all.end(), rows.begin(), rows.end());
      return all;
    };
    ASSERT_OK(rig.Write(graph.inputs[0], three));
    ASSERT_OK(rig.Write(graph.inputs[1], repeated(three)));
    ASSERT_OK(rig.Run({.entry = TestGraph::kFixedEntry}));
    ASSERT_OK_AND_ASSIGN(const std::vector<float> few_results, rig.Read(graph.outputs[0], 3));
    ASSERT_OK_AND_ASSIGN(const std::vector<float> results, rig.Read(graph.outputs[1], many));
    EXPECT_TRUE(results == repeated(few_results)) << many << " rows of " << width;
  }
};

ISOFUSE_ON_EVERY_BACKEND(FixedRowsTest);

TEST_P(FixedRowsTest, Im2colOfSignalsAndImages) {
  struct Case {
    int images;
    int channels;
    Sweep down;
    Sweep across;
  };
  for (const auto& [images, channels, down, across] :
       std::initializer_list<Case>{{1, 80, {}, {301, 3, 1, 1}},
                                   {2, 33, {}, {50, 5, 3, 4, 2}},
                                   {1, 1, {}, {7, 7}},
                                   {1, 320, {9, 3, 1, 1}, {11, 3, 1, 1}},
                                   {3, 3, {13, 7, 2, 3}, {10, 2, 3, 0, 4}},
                                   {2, 12, {5, 1, 2, 2}, {6, 3, 1, 5, 3}}}) {
    TestGraph g;
    const ValueId x = g.Input(channels, Rows::Fixed(images * down.size * across.size));
    Expect(g, g.Im2col(x, down, across), {.tolerance = 0, .lengths = {}});
  }
}

TEST_P(FixedRowsTest, ConvolutionsWithBiasActivationAndResidual) {
  for (const Activation activation :
       {Activation::kSilu, Activation::kGelu, Activation::kExactGelu, Activation::kRelu}) {
    TestGraph g;
    const auto block = [&](ValueId x, Sweep down, Sweep across) {
      return g.Activate(g.Linear(g.Im2col(x, down, across), Format::kF32, 41, true), activation);
    };
    const ValueId x = block(g.Input(3, Rows::Fixed(12 * 19)), {12, 3, 2, 1}, {19, 3, 1, 1});
    Expect(g, g.Add(x, block(x, {6, 3, 1, 1}, {19, 3, 1, 1})),
           {.rules = {"product_bias", "product_activation", "product_residual"}, .lengths = {}});
  }
}

TEST_P(FixedRowsTest, ActivationsAloneInProductsAndInGates) {
  for (const Activation activation : {Activation::kExactGelu, Activation::kRelu}) {
    TestGraph alone;
    const auto fill = [](const InputCell& cell) {
      return cell.normal * (cell.position % 2 ? 1e5f : 3);
    };
    Expect(alone, alone.Activate(alone.Input(77), activation),
           {.tolerance = kF32Tolerance, .fill = fill});

    TestGraph g;
    const ValueId x = g.Input(96);
    const auto activated = [&] {
      return g.Activate(g.Linear(x, Format::kQ8_0, 75, true), activation);
    };
    g.Output(g.Norm(activated()));
    const ValueId gate = activated();
    Expect(g, g.Multiply(gate, g.Linear(x, Format::kQ8_0, 75)),
           {.rules = {"product_activation", "gated_product"}, .lengths = {70, 1}});
  }
}

TEST_P(FixedRowsTest, SelfAttention) {
  for (const auto& [rows, heads] :
       {std::pair(1, Heads{64, 1, 2}), {7, {32, 3, 1}}, {290, {64, 2, 1}}, {133, {128, 1, 1}}}) {
    for (const AttentionOptions& options : {AttentionOptions{.causal = false}, {.window = 50}}) {
      TestGraph g(1);
      Expect(g, Attend(g, Rows::Fixed(rows), Rows::Fixed(rows), heads, options),
             {.rules = {"attention"}, .lengths = {}});
    }
  }
}

TEST_P(FixedRowsTest, FewQueriesOverManyKeys) {
  for (const auto& [queries, keys] : {std::pair(1, 512), {7, 1061}, {3, 2049}, {40, 33}}) {
    TestGraph g(1);
    Expect(g, Attend(g, Rows::Fixed(queries), Rows::Fixed(keys), {64, 1, 3}, {.causal = false}),
           {.rules = {"attention"}, .lengths = {}});
  }
}

TEST_P(FixedRowsTest, CrossAttention) {
  for (const auto& [keys, heads] : {std::pair(300, Heads{64, 1, 2}),
                                    {19, {32, 4, 1}},
                                    {2040, {32, 4, 1}},
                                    {520, {96, 3, 1}},
                                    {700, {256, 2, 1}}}) {
    TestGraph g(150);
    Expect(g, Attend(g, Rows::kTokens, Rows::Fixed(keys), heads, {.causal = false}),
           {.rules = {"attention"}, .lengths = {150, 1, 9}});
  }
}

TEST_P(FixedRowsTest, MasksAndAlibi) {
  for (const auto& [masked, alibi] : {std::pair(true, false), {false, true}, {true, true}}) {
    const AttentionOptions causal = {.soft_cap = alibi && masked ? 2.0f : 0, .alibi = alibi};
    AttentionOptions full = causal;
    full.causal = false;
    TestGraph tokens(270);
    Expect(tokens, Attend(tokens, Rows::kTokens, Rows::kTokens, {32, 3, 1}, causal, masked),
           {.rules = {"attention"}, .lengths = {270, 3}, .fill = WithHoles});
    TestGraph cross(40);
    Expect(cross, Attend(cross, Rows::kTokens, Rows::Fixed(275), {64, 1, 2}, full, masked),
           {.rules = {"attention"}, .lengths = {40, 3}, .fill = WithHoles});
    TestGraph fixed(1);
    Expect(fixed, Attend(fixed, Rows::Fixed(133), Rows::Fixed(70), {32, 2, 2}, full, masked),
           {.rules = {"attention"}, .lengths = {}, .fill = WithHoles});
  }
}

// The encoder has more rows than any step has tokens, and than the context has positions.
TEST_P(FixedRowsTest, AnEncoderAndItsDecoder) {
  constexpr int kWidth = 64;
  constexpr Rows kStates = Rows::Fixed(310);
  TestGraph g(40);
  const auto linear = [&](ValueId x) { return g.Linear(x, Format::kF16, kWidth, true); };
  const auto attend = [&](ValueId x, std::optional<ValueId> source, bool causal) {
    const ValueId normal = g.CentredNorm(x);
    const ValueId q = linear(normal);
    const ValueId k = linear(source.value_or(normal));
    const ValueId attended =
        g.Attend(q, k, linear(source.value_or(normal)), 32, {.causal = causal});
    return g.Add(x, linear(attended));
  };
  const ValueId input = g.Input(kWidth, kStates);
  ValueId states =
      g.Add(input, g.EmbedPositions(g.Matrix(Format::kF32, kStates.fixed, kWidth, 1), kStates));
  states = g.CentredNorm(attend(attend(states, {}, false), {}, false));
  g.Output(states);
  g.Output(g.Rope(states, {g.Matrix(Format::kF32, kStates.fixed, 32, 1), ops::Pairing::kHalves}));
  ValueId x = g.Input(kWidth);
  for (int layer = 0; layer < 2; ++layer) x = attend(attend(x, {}, true), states, false);
  Expect(g, x, {.rules = {"attention", "qkv_rope_cache", "add_layer_norm"}, .lengths = {40, 2}});
}

TEST_P(FixedRowsTest, SoftmaxOfWideRows) {
  for (const int width : {4096, 4099, 50257, 262144}) {
    TestGraph g;
    const auto fill = [&](const InputCell& cell) {
      const bool hidden = cell.normal < -1 || cell.column < cell.position * width / 2;
      return hidden ? kHidden : 100 + 3 * cell.normal;
    };
    Expect(g, g.Softmax(g.Input(width, Rows::Fixed(3)), width),
           {.tolerance = kF32Tolerance, .lengths = {}, .fill = fill});
  }
}

TEST_P(FixedRowsTest, LayerNormOfAnyWidthWithAMeanOf10000) {
  for (const int width : {2, 384, 768, 1027, 1280, 4096, 16384, 40001}) {
    TestGraph g;
    const auto fill = [](const InputCell& cell) {
      return cell.input == 0 ? 1e4f + cell.normal : 0;
    };
    const ValueId x = g.Input(width, Rows::Fixed(5));
    g.Output(g.CentredNorm(x));
    const ValueId sum = g.Add(x, g.Input(width, Rows::Fixed(5)));
    g.Output(sum);
    Expect(g, g.CentredNorm(sum),
           {.rules = {"add_layer_norm"}, .tolerance = kF32Tolerance, .lengths = {}, .fill = fill});
  }
}

// GPUs give a row to a subgroup, a workgroup or several, according to how many rows there are.
TEST_P(FixedRowsTest, LayerNormAndSoftmaxAreTheSameAmongFewRowsAndMany) {
  for (const auto& [many, width] : {std::pair(4500, 77), {2400, 768}, {600, 4096}, {300, 9001}}) {
    ExpectSameBitsAmong(many, width, [](TestGraph& g, ValueId x, WeightId vector) {
      return g.LayerNorm(x, vector, vector, 1e-5f);
    });
    ExpectSameBitsAmong(many, width, [](TestGraph& g, ValueId x, WeightId /*vector*/) {
      return g.Softmax(x, g.graph().columns(x));
    });
  }
}

}  // namespace
}  // namespace isofuse::testing
