// What only the CPU back end has: threads and instruction sets.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "backends/common/host_sampler.h"
#include "backends/cpu/driver/half.h"
#include "backends/cpu/driver/instruction_set.h"
#include "backends/cpu/driver/memory.h"
#include "backends/cpu/driver/thread_pool.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/kernels/row_math.h"
#include "backends/registry/registry.h"
#include "tests/backends/op_check.h"
#include "tests/reference/portable_rows.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

TestGraph Model(Format format) {
  TestGraph g;
  g.LanguageModel(format, 203);
  return g;
}

// Sizes that end in partial vectors, tiles and blocks.
TestGraph OddLayer() {
  TestGraph g;
  const ValueId x = g.Input(77);
  const ValueId sum = g.Add(x, g.Linear(g.SelfAttention(x, {{22, 3, 1}}), Format::kF32, 77));
  g.Output(g.Softmax(g.Gated(g.Norm(sum), Format::kBF16, Format::kF16, 45), 45));
  return g;
}

// What Gemma, GPT-2 and mixtures of experts add.
TestGraph VariedLayer() {
  TestGraph g;
  const ValueId x = g.CentredNorm(g.Input(77));
  const ValueId attended = g.SelfAttention(
      x, {.heads = {64, 3, 1}, .attention = {.window = 50, .soft_cap = 2, .cache = Format::kQ8_0}});
  const ValueId sum = g.Add(x, g.Norm(g.Linear(g.Gelu(attended), Format::kF32, 77)));
  const ops::Route route = g.Route(g.Linear(sum, Format::kF32, 7), 3, true);
  const ValueId hidden = g.GatedExperts(g.Norm(sum), route, Format::kBF16, 45);
  g.Output(g.MixExperts(g.Experts(hidden, route, Format::kF16, 45, 77), route.shares));
  return g;
}

class CpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(one_thread_, OpenBackend({.name = "cpu", .threads = 1}));
  }

  void TearDown() override { cpu::UseInstructionSet(cpu::InstructionSets().front()); }

  // On every instruction set that this processor has.
  void ExpectPortable(TestGraph graph, const OpCheck& check) const {
    const std::span sets = cpu::InstructionSets();
    EXPECT_OK(CheckPortable(*one_thread_, std::move(graph), check, std::ssize(sets), [&](int i) {
      cpu::UseInstructionSet(sets[i]);
      return std::string(sets[i].name);
    }));
  }

  std::unique_ptr<Backend> one_thread_;
};

TEST_F(CpuTest, ThreadCountChangesNoBit) {
  for (const int threads : {2, 3, 16}) {
    ASSERT_OK_AND_ASSIGN(const auto many, OpenBackend({.name = "cpu", .threads = threads}));
    EXPECT_OK(CheckSameBits(*one_thread_, *many, Model(Format::kQ4_K), {.lengths = {290}}));
    EXPECT_OK(CheckSameBits(*one_thread_, *many, OddLayer(), {}));
    EXPECT_OK(CheckSameBits(*one_thread_, *many, VariedLayer(), {}));
  }
}

// The depths end in a partial unit of an odd number of groups, where the format allows it. One
// token, a few and many have kernels of their own.
TEST_F(CpuTest, ProductsArePortableInEveryFormat) {
  for (const FormatInfo& format : AllFormats())
    for (const int tokens : {1, 7, 45}) {
      TestGraph g;
      const int depth = RoundUp(333, format.block_weights);
      const ValueId x = g.Input(depth);
      g.Output(g.Linear(x, format.format, 37));
      const Weight weight = g.RandomWeight(format.format, 3, depth, 1);
      g.Output(g.Product(x, g.Constant(weight.Scaled({0.3f, -7, 1e-3f}, 1, depth))));
      ExpectPortable(std::move(g), {.lengths = {tokens}});
    }
}

TEST_F(CpuTest, OperandsArePortableAtTheirLimits) {
  constexpr float kPeaks[] = {0, 1e-30f, 0x1p-60f, 32511.99f, 32512, -32767.9f, 32768, 1e25f};
  TestGraph g;
  const ValueId x = g.Input(256);
  for (const Format format : {Format::kQ8_0, Format::kQ5_K, Format::kBF16})
    g.Output(g.Linear(x, format, 32));
  ExpectPortable(std::move(g), {.lengths = {24}, .fill = [&](const InputCell& cell) {
                                  const float peak = kPeaks[cell.position % 8];
                                  return cell.position < 16 ? std::tanh(cell.normal * 9) * peak
                                                            : peak;
                                }});
}

TEST_F(CpuTest, LayersArePortable) {
  ExpectPortable(Model(Format::kQ4_K), {.rules = {"norm_product"}, .lengths = {12}});
  ExpectPortable(OddLayer(), {.rules = {"attention"}, .lengths = {40}});
  ExpectPortable(VariedLayer(), {.rules = {"mix_experts"}, .lengths = {60}});
}

TEST_F(CpuTest, AttentionIsPortableAcrossSpans) {
  TestGraph g;
  const ValueId x = g.Input(8);
  g.Output(g.Attend(g.Input(8), x, x, 8, {.alibi = true, .sinks = true}));
  ExpectPortable(std::move(g), {.rules = {"attention"}, .lengths = {300}});
}

TEST_F(CpuTest, ActivationsAndRecurrencesArePortable) {
  TestGraph g;
  const ValueId x = g.Input(4 * 83);
  for (int kind = 0; kind <= static_cast<int>(ops::Activation::kClampedPlusOne); ++kind)
    g.Output(g.Activate(g.Scale(x, 9), static_cast<ops::Activation>(kind)));
  const ValueId qkv = g.Silu(g.ShortConvolution(x, g.Matrix(Format::kF32, 4 * 83, 4, 1)));
  const ValueId gates = g.Input(2);
  const WeightId rates = g.Vector(2, -0.3f, 0.08f);
  g.Output(g.DeltaRule(qkv, gates, gates, {1, 2, 83, false, rates, g.Vector(2, -2, 2)}));
  ExpectPortable(std::move(g), {.rules = {"product_activation"}, .lengths = {12}});
}

TEST_F(CpuTest, SamplingIsPortable) {
  std::mt19937 random(1);
  std::vector<float> logits(2501);
  for (float& logit : logits) logit = static_cast<float>(random() % 4000) / 217;
  for (int position = 0; position < 32; ++position) {
    const Sampling sampling = {position % 4 * 0.6f, position & 4 ? 300 : 0, position & 8 ? 0.7f : 1,
                               position & 16 ? 0.2f : 0, random()};
    const Choice expected = reference::exact::Sample(logits, sampling, position);
    for (const cpu::InstructionSet& set : cpu::InstructionSets()) {
      cpu::UseInstructionSet(set);
      EXPECT_THAT(SampleOnHost(logits, {.sampling = sampling}, position),
                  ::testing::FieldsAre(expected.token, expected.logprob, expected.log_normalizer))
          << set.name << " at " << position;
    }
  }
}

// Rounding to 16 bits under a peak of up to 8 deviations errs by 2^-12 / sqrt(12) of one, and
// rounding to 13 bits by no more. F32 and scaled F8 weights are rounded too, to 11.
TEST_F(CpuTest, ProductsLoseOnlyWhatRoundingTheirOperandsDoes) {
  for (const FormatInfo& format : AllFormats()) {
    TestGraph g;
    g.Output(g.Linear(g.Input(2304), format.format, 70));
    const bool narrowed = format.format == Format::kF32 || format.format == Format::kF8_E4M3;
    EXPECT_OK(
        Check(*one_thread_, std::move(g), {.tolerance = narrowed ? 4e-4 : 1e-4, .lengths = {20}}));
  }
}

TEST(PortableFunctions, AreGoodToAFewLastBits) {
  const auto error = [](double got, double expected) { return std::abs(got / expected - 1); };
  for (int i = -20000; i < 20000; ++i) {
    const float x = (static_cast<float>(i) + 0.5f) * 0.003f;
    const float power = std::exp(x);
    ASSERT_LT(error(portable::Exp(x), std::exp(double{x})), 3e-7) << x;
    ASSERT_LT(error(portable::Log(power), std::log(double{power})), 3e-7) << x;
    ASSERT_LT(error(portable::Reciprocal(power), 1.0 / power), 3e-7) << x;
    ASSERT_LT(error(portable::InverseRoot(power), 1 / std::sqrt(double{power})), 3e-7) << x;
    ASSERT_LT(error(portable::Softplus(x), std::log1p(std::exp(double{x}))), 6e-7) << x;
    ASSERT_LE(error(portable::Short(x), x), 0x1p-13) << x;
    ASSERT_EQ(std::bit_cast<uint32_t>(portable::Short(x)) % 2048, 0) << x;
  }
}

// So many rows leave the last task of a product a single one.
TEST_F(CpuTest, AProductOf65537Rows) {
  TestGraph g;
  g.Output(g.Linear(g.Input(32, Rows::Fixed(65537)), Format::kF16, 8));
  const auto unrounded = [](const InputCell& cell) { return portable::Short(cell.normal); };
  EXPECT_OK(Check(*one_thread_, std::move(g),
                  {.tolerance = kF32Tolerance, .lengths = {}, .fill = unrounded}));
}

TEST_F(CpuTest, FusesHeadsOfAnySizeUpTo512) {
  EXPECT_OK(Check(*one_thread_, OddLayer(), {.rules = {"qkv_rope_cache", "attention"}}));
  const auto check = [&](int size) {
    TestGraph g;
    g.Output(g.SelfAttention(g.Input(64), {{size, 2, 1}}));
    return Check(*one_thread_, std::move(g), {.rules = {"attention"}, .lengths = {40}});
  };
  EXPECT_OK(check(512));
  EXPECT_THAT(check(514), FailsWith("up to 512"));
}

TEST_F(CpuTest, RefusesAbsurdThreadCounts) {
  EXPECT_THAT(OpenBackend({.name = "cpu", .threads = -1}), FailsWith("threads must be"));
  EXPECT_THAT(OpenBackend({.name = "cpu", .threads = 1 << 20}), FailsWith("threads must be"));
}

TEST(DotProducts, ReachesRowsPastFourGigabytes) {
  constexpr int kDepth = 1024;
  constexpr int kRow = (1 << 20) + 5;
  constexpr size_t kBytes = sizeof(float) * kDepth * (kRow + 1);
  ASSERT_OK_AND_ASSIGN(const auto memory, cpu::LazyMemory::Reserve(kBytes, "a test", {}));
  std::fill_n(memory.at<float>() + size_t{kRow} * kDepth, kDepth, 0.5f);
  const Weight weight = {.rows = kRow + 1, .columns = kDepth, .data = {memory.at(), kBytes}};
  std::vector<float> row(kDepth);
  weight.DecodeRow(kRow, row);
  std::vector<cpu::DenseUnit> units(kDepth / portable::kDenseUnit);
  const cpu::Operand input = {reinterpret_cast<std::byte*>(units.data()), cpu::Rounding::kShort, 1};
  cpu::RoundOperand(row, input);
  alignas(cpu::kCacheLine) float sums[cpu::kMostStripRows];
  cpu::DotProducts(input, weight, kRow, {sums, 1, 1});
  EXPECT_EQ(sums[0], kDepth * 0.25f);
}

TEST_F(CpuTest, RowsRoundToHalvesAsSingleNumbersDo) {
  std::vector<float> numbers = {NAN, -NAN, INFINITY, -INFINITY, 1e9f, -0.0f};
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (HalfToFloat(bits) + HalfToFloat(bits + 1)) / 2;
    numbers.insert(numbers.end(),
                   {middle, -std::nextafter(middle, 0.0f), std::nextafter(middle, 1e9f)});
  }
  std::vector<uint16_t> expected(numbers.size());
  std::ranges::transform(numbers, expected.begin(), cpu::ToFiniteHalf);
  for (const cpu::InstructionSet& set : cpu::InstructionSets()) {
    cpu::UseInstructionSet(set);
    std::vector<uint16_t> halves(numbers.size());
    cpu::RoundToHalves(numbers, halves.data());
    EXPECT_TRUE(halves == expected) << set.name;
  }
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (HalfToFloat(bits) + HalfToFloat(bits + 1)) / 2;
    ASSERT_EQ(cpu::ToFiniteHalf(-HalfToFloat(bits)), bits | 0x8000);
    ASSERT_EQ(cpu::ToFiniteHalf(std::nextafter(middle, 0.0f)), bits);
    ASSERT_EQ(cpu::ToFiniteHalf(middle), bits + bits % 2);
    ASSERT_EQ(cpu::ToFiniteHalf(std::nextafter(middle, 1e9f)), bits + 1);
  }
  EXPECT_EQ(cpu::ToFiniteHalf(1e9f), 0x7bff);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ASSERT_OK_AND_ASSIGN(const auto pool, cpu::ThreadPool::Create(4));
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 23);
    pool->Run(round % 23, [&](int task, int /*thread*/) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector<int>(round % 23, 1));
  }
}

TEST(ThreadPool, LeavesAThreadTheFrontOfItsShare) {
  ASSERT_OK_AND_ASSIGN(const auto pool, cpu::ThreadPool::Create(2));
  // The caller stays in its first task until the worker has done all the others.
  std::atomic<bool> started = false;
  std::atomic<int> left = 7;
  std::vector<std::pair<int, bool>> taken;
  pool->Run(8, [&](int task, int thread) {
    if (thread == 0) {
      for (started = true; left > 0;) std::this_thread::yield();
      return;
    }
    while (!started) std::this_thread::yield();
    taken.emplace_back(task, pool->IsNext(task + 1, thread));
    --left;
  });
  using ::testing::Pair;
  EXPECT_THAT(taken,
              ::testing::ElementsAre(Pair(4, true), Pair(5, true), Pair(6, true), Pair(7, false),
                                     Pair(3, false), Pair(2, false), Pair(1, false)));
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForWork) {
  ASSERT_OK_AND_ASSIGN(const auto pool, cpu::ThreadPool::Create(3));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);

  // No task can end until all three threads hold one.
  std::atomic<int> arrived = 0;
  pool->Run(3, [&](int /*task*/, int /*thread*/) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
}

}  // namespace
}  // namespace isofuse::testing
