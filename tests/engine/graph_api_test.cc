// The public graph API, against float64 arithmetic that is written out here.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <random>
#include <thread>

#include "tests/engine/engine_test.h"

namespace isofuse::testing {
namespace {

using graph::Activation;
using graph::Builder;
using graph::Tensor;
using ::testing::HasSubstr;
using Numbers = std::vector<float>;
using Exact = std::vector<double>;

class GraphApiTest : public EngineTest {
 protected:
  Numbers Noise(int count) {
    Numbers numbers(count);
    for (float& x : numbers) x = std::normal_distribution<float>()(random_);
    return numbers;
  }

  static graph::Program Compiled(const Builder& builder, bool fusion = true) {
    return Must(builder.Compile({.backend = GetParam(), .threads = 1, .fusion = fusion}));
  }

  // Makes `result` the graph's output, and compares it fused and unfused.
  static void ExpectResult(Builder& builder, Tensor result, const graph::Program::Inputs& inputs,
                           const Exact& expected) {
    builder.Output(result);
    for (const bool fusion : {true, false}) {
      Numbers found(expected.size());
      Must(Compiled(builder, fusion).Run(inputs, {found}));
      double error = 0;
      double size = 0;
      for (size_t i = 0; i < found.size(); ++i) {
        error += std::pow(found[i] - expected[i], 2);
        size += std::pow(expected[i], 2);
      }
      EXPECT_LT(std::sqrt(error / size), 2e-3) << "fusion " << fusion;
    }
  }

 private:
  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(On, GraphApiTest, ::testing::ValuesIn(Backends()),
                         [](const auto& backend) { return backend.param; });

Exact SoftmaxOf(Exact row) {
  const double peak = std::ranges::max(row);
  double sum = 0;
  for (double& x : row) sum += x = std::exp(x - peak);
  for (double& x : row) x /= sum;
  return row;
}

TEST_P(GraphApiTest, AConvolutionHasPyTorchsLayoutAndFusesItsBiasAndActivation) {
  // Two images of 5 x 7 with 3 channels, under 4 filters of 2 x 3, give 3 x 5 places each.
  const Numbers images = Noise(2 * 5 * 7 * 3);
  const Numbers filters = Noise(4 * 3 * 2 * 3);
  const Numbers bias = Noise(4);
  Exact expected(size_t{2} * 3 * 5 * 4);
  for (int i = 0; i < std::ssize(expected); ++i) {
    double sum = bias[i % 4];
    for (int tap = 0; tap < 3 * 2 * 3; ++tap) {
      const int y = i / 20 % 3 * 2 + tap / 3 % 2 - 1;
      const int x = i / 4 % 5 + tap % 3 * 2 - 1;
      if (y < 0 || y >= 5 || x < 0 || x >= 7) continue;
      sum += 1.0 * filters[i % 4 * 18 + tap] * images[((i / 60 * 5 + y) * 7 + x) * 3 + tap / 6];
    }
    expected[i] = sum * (1 + std::erf(sum / std::numbers::sqrt2)) / 2;
  }

  Builder b;
  const Tensor convolved = b.Convolution(b.Input(2 * 5 * 7, 3), filters,
                                         {.size = 5, .window = 2, .stride = 2, .padding = 1},
                                         {.size = 7, .window = 3, .padding = 1, .dilation = 2});
  EXPECT_EQ(convolved.rows(), 30);
  EXPECT_EQ(convolved.columns(), 4);
  ExpectResult(b, b.Activate(b.AddBias(convolved, bias), Activation::kGelu), {images}, expected);
  EXPECT_EQ(Compiled(b).listing().ops, 2);
  EXPECT_EQ(Compiled(b, false).listing().ops, 4);
}

TEST_P(GraphApiTest, NormsProductsAndSoftmax) {
  constexpr int kWidth = 6;
  const Numbers x = Noise(kWidth);
  const Numbers gain = Noise(kWidth);
  const Numbers weights = Noise(3 * kWidth);
  const auto mean = [](const std::function<double(int)>& term) {
    double sum = 0;
    for (int i = 0; i < kWidth; ++i) sum += term(i);
    return sum / kWidth;
  };
  const double centre = mean([&](int i) { return x[i]; });
  const double deviation = std::sqrt(mean([&](int i) { return std::pow(x[i] - centre, 2); }) + 0.5);
  const double rms = std::sqrt(mean([&](int i) { return std::pow(x[i], 2); }) + 0.25);
  Exact logits(3);
  for (int row = 0; row < 3; ++row) {
    logits[row] = mean([&](int i) {
      const double layer = (x[i] - centre) / deviation * gain[i] + weights[i];
      return (layer + x[i] / rms * gain[i]) * std::max(x[i], 0.0f) * weights[row * kWidth + i];
    });
  }

  Builder b;
  const Tensor input = b.Input(1, kWidth);
  const Tensor sum = b.Add(b.LayerNorm(input, gain, std::span(weights).first(kWidth), 0.5f),
                           b.RmsNorm(input, gain, 0.25f));
  const Tensor product = b.Linear(b.Multiply(sum, b.Activate(input, Activation::kRelu)), weights);
  ExpectResult(b, b.Softmax(b.Scale(product, 1.0f / kWidth)), {x}, SoftmaxOf(logits));
}

TEST_P(GraphApiTest, CrossAttentionWithAMaskAndAlibi) {
  constexpr int kKeys = 40;
  constexpr int kSize = 32;
  const Numbers queries = Noise(3 * 2 * kSize);
  const Numbers keys = Noise(kKeys * kSize);
  const Numbers values = Noise(kKeys * kSize);
  const Numbers slopes = {0.5f, 0.125f};
  Numbers mask = Noise(3 * kKeys);
  mask[1] = mask[kKeys] = -std::numeric_limits<float>::infinity();
  Exact expected(queries.size());
  for (int query = 0; query < 3 * 2; ++query) {
    Exact scores(kKeys);
    for (int key = 0; key < kKeys; ++key) {
      for (int i = 0; i < kSize; ++i)
        scores[key] += queries[query * kSize + i] / std::sqrt(kSize) * keys[key * kSize + i];
      scores[key] +=
          mask[query / 2 * kKeys + key] - 1.0 * slopes[query % 2] * std::abs(query / 2 - key);
    }
    const Exact weights = SoftmaxOf(scores);
    for (int i = 0; i < kKeys * kSize; ++i)
      expected[query * kSize + i % kSize] += weights[i / kSize] * values[i];
  }

  Builder b;
  const Tensor q = b.Input(3, 2 * kSize);
  const Tensor k = b.Input(kKeys, kSize);
  const Tensor v = b.Input(kKeys, kSize);
  const Tensor attended =
      b.Attention(q, k, v, {.head_size = kSize, .alibi_slopes = slopes, .mask = b.Input(3, kKeys)});
  ExpectResult(b, attended, {queries, keys, values, mask}, expected);
  EXPECT_EQ(Compiled(b).listing().ops, 3);
}

TEST_P(GraphApiTest, ThreadsShareAProgramThatOutlivesItsBuilder) {
  const graph::Program program = [] {
    Builder b;
    const Tensor x = b.Input(1, 1);
    b.Output(b.Scale(x, 2));
    b.Output(x);
    return Compiled(b);
  }();
  EXPECT_EQ(program.device().backend, GetParam());
  EXPECT_THAT(Refusal(program.Profile()), HasSubstr("call Run first"));
  const auto work = [&](float x) {
    for (int run = 0; run < 20; ++run) {
      Numbers results(2);
      Must(program.Run({{&x, 1}}, {std::span(results).first(1), std::span(results).last(1)}));
      EXPECT_EQ(results, Numbers({2 * x, x}));
    }
  };
  {
    const std::jthread other(work, 5);
    work(7);
  }
  const std::vector<KernelTiming> kernels = Must(program.Profile());
  ASSERT_FALSE(kernels.empty());
  EXPECT_EQ(kernels.back().name, "scale");
}

TEST_P(GraphApiTest, RunRefusesSpansOfOtherSizes) {
  Builder b;
  b.Output(b.Softmax(b.Input(2, 3)));
  const graph::Program program = Compiled(b);
  Numbers six(6);
  Numbers five(5);
  EXPECT_EQ(Refusal(program.Run({}, {six})), "the graph has 1 inputs, not 0");
  EXPECT_EQ(Refusal(program.Run({five}, {six})), "input 0 is 2 x 3, but its span has 5 floats");
  EXPECT_EQ(Refusal(program.Run({six}, {five})), "output 0 is 2 x 3, but its span has 5 floats");
}

TEST(GraphBuilderTest, CompileNamesTheFirstWrongCall) {
  const auto refusal = [](const std::function<Tensor(Builder&, Tensor)>& call) {
    Builder b;
    const Tensor wrong = call(b, b.Input(6, 4));
    EXPECT_EQ(wrong.rows(), 0);
    b.Output(b.Linear(wrong, {}));
    return Refusal(b.Compile({.backend = "cpu"}));
  };
  const Numbers five(5);
  const auto starts = [](const char* text) { return ::testing::StartsWith(text); };
  EXPECT_THAT(refusal([](Builder& b, Tensor) { return b.Input(0, 4); }), starts("Input: "));
  EXPECT_THAT(refusal([](Builder& b, Tensor) { return b.Input(1 << 20, 1 << 20); }),
              HasSubstr("too large"));
  EXPECT_THAT(refusal([](Builder& b, Tensor x) { return b.Add(x, b.Input(5, 4)); }),
              starts("Add: "));
  EXPECT_EQ(refusal([](Builder& b, Tensor) { return b.Softmax(Builder().Input(6, 4)); }),
            "Softmax: a tensor is not of this builder");
  EXPECT_EQ(refusal([&](Builder& b, Tensor x) { return b.Linear(x, five); }),
            "Linear: 5 weights do not make rows of 4");
  EXPECT_EQ(refusal([&](Builder& b, Tensor x) { return b.RmsNorm(x, five); }),
            "RmsNorm: gain has 5 numbers where 4 are needed");
  EXPECT_THAT(
      refusal([](Builder& b, Tensor x) { return b.Im2col(x, {}, {.size = 6, .stride = 0}); }),
      HasSubstr("out of range"));
  EXPECT_THAT(
      refusal([&](Builder& b, Tensor x) { return b.Convolution(x, five, {}, {.size = 4}); }),
      HasSubstr("is not images of 1 x 4"));
  EXPECT_EQ(refusal([](Builder& b, Tensor x) { return b.Attention(x, x, x); }),
            "Attention: keys of 4 columns are not heads of 64");
  EXPECT_THAT(refusal([](Builder& b, Tensor x) {
                return b.Attention(b.Input(6, 3), x, x, {.head_size = 2});
              }),
              HasSubstr("query heads"));
  EXPECT_EQ(Refusal(Builder().Compile()), "the graph has no output");
}

}  // namespace
}  // namespace isofuse::testing
