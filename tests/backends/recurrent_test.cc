// The ops of today's families: recurrent layers, sinks, wide heads and the like.
#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using ops::Activation;

using RecurrentTest = BackendTest;
ISOFUSE_ON_EVERY_BACKEND(RecurrentTest);

TEST_P(RecurrentTest, ShortConvolutionsOfEachLength) {
  for (const int taps : {2, 3, 4}) {
    TestGraph g;
    const ValueId x = g.Input(300);
    g.Output(g.ShortConvolution(x, g.Matrix(Format::kF32, 300, taps, 1)));
    Expect(g, g.Silu(g.ShortConvolution(x, g.Matrix(Format::kF32, 300, taps, 1))),
           {.rules = {"product_activation"}, .tolerance = kF32Tolerance, .lengths = {170, 1, 37}});
  }
}

TEST_P(RecurrentTest, DeltaRuleWithItsGatedNorm) {
  for (const bool tiled : {false, true}) {
    TestGraph g(80);
    const ValueId qkv = g.Input((2 * 2 + 4) * 128);
    const ValueId alpha = g.Input(4);
    const ValueId mixed = g.DeltaRule(
        qkv, alpha, g.Input(4), {2, 4, 128, tiled, g.Vector(4, -0.3f, 0.08f), g.Vector(4, -2, 2)});
    g.Output(mixed);
    Expect(g, g.Multiply(g.NormGroups(mixed, 128), g.Input(4 * 128)),
           {.rules = {"norm_multiply"},
            .tolerance = kF32Tolerance,
            .lengths = {tiled ? 75 : 34, 1, 9}});
  }
}

TEST_P(RecurrentTest, ProductsOfOneInputShareAnOp) {
  TestGraph g;
  const ValueId x = g.Norm(g.Scale(g.Add(g.Input(256), g.Input(256)), 0.7f));
  g.Output(g.Linear(x, Format::kQ6_K, 200));
  g.Output(g.Silu(g.Linear(x, Format::kQ4_K, 96, true)));
  g.Output(g.Columns(g.Linear(x, Format::kF32, 24), 3, 18));
  Expect(g, g.Activate(g.Linear(x, Format::kF16, 1), Activation::kSigmoid),
         {.rules = {"shared_input", "add_scale", "norm_product"}, .lengths = {70, 1}});
}

TEST_P(RecurrentTest, AttentionWithSinksAndWithHeadsOf512) {
  ExpectAttention({64, 8, 1}, {.window = 128, .sinks = true}, {.lengths = {300, 2}});
  ExpectAttention({64, 2, 1}, {.cache = Format::kQ8_0, .sinks = true}, {.lengths = {262, 2}});
  ExpectAttention({512, 2, 1}, {}, {.lengths = {262, 2}});
  ExpectAttention({512, 1, 2}, {.cache = Format::kQ8_0}, {.lengths = {40}});
}

// As in Gemma 4, with Qwen3.5's gate.
TEST_P(RecurrentTest, NormedValuesAGateAndASharedCache) {
  for (const int size : {64, 512}) {
    TestGraph g(50);
    const ops::Rotation rotation = g.Rotation(size, ops::Pairing::kHalves);
    const auto heads = [&](ValueId x, int count) {
      return g.NormGroups(g.Linear(x, Format::kF16, count * size), size);
    };
    const ValueId x = g.Input(64);
    const ValueId queries = g.Rope(heads(x, 2), rotation);
    const ValueId keys = g.CacheWrite(g.Rope(heads(x, 1), rotation), {CacheRole::kKeys, size});
    const ValueId values = g.CacheWrite(heads(x, 1), {CacheRole::kValues, size});
    const ValueId gate = g.Activate(g.Linear(x, Format::kQ8_0, 2 * size), Activation::kSigmoid);
    g.Output(g.Multiply(g.Attention(queries, keys, values, {.scale = 0.03f}), gate));
    Expect(g, g.Attention(g.Rope(heads(g.Input(32), 2), rotation), keys, values, {.scale = 0.03f}),
           {.rules = {"qkv_rope_cache", "shared_input"}, .lengths = {45, 2}});
  }
}

// As in gpt-oss.
TEST_P(RecurrentTest, ExpertsWithBiasesAndClamps) {
  TestGraph g;
  const ValueId x = g.Scale(g.Input(96), 4);
  const ops::Route route = g.Route(g.Input(5), 2, true);
  const auto experts = [&](ValueId input, int depth, int columns) {
    const ValueId sums = g.Experts(input, route, Format::kQ8_0, depth, columns);
    return g.Add(sums, g.ExpertRows(g.Matrix(Format::kF32, 5, columns, 1), route.experts));
  };
  const ValueId gate = g.Activate(experts(x, 96, 64), Activation::kClampedSilu);
  const ValueId hidden =
      g.Multiply(gate, g.Activate(experts(x, 96, 64), Activation::kClampedPlusOne));
  Expect(g, g.MixExperts(experts(hidden, 64, 75), route.shares),
         {.rules = {"product_bias", "gated_product", "mix_experts"}, .lengths = {70, 1}});
}

}  // namespace
}  // namespace isofuse::testing
