// What only the CPU back end has: threads and instruction sets.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "backends/cpu/driver/half.h"
#include "backends/cpu/driver/memory.h"
#include "backends/cpu/driver/thread_pool.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/kernels/row_math.h"
#include "backends/registry/registry.h"
#include "hwy/targets.h"
#include "tests/backends/op_check.h"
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

  void TearDown() override { Use(0); }

  // 0 goes back to the best that the machine has.
  static void Use(int64_t target) { hwy::SetSupportedTargetsForTest(target); }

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

TEST_F(CpuTest, Avx2AndAvx512GiveTheSameBits) {
  if ((hwy::SupportedTargets() & HWY_AVX3) == 0) GTEST_SKIP() << "this machine has no AVX-512";
  const auto expect_same = [&](TestGraph graph, const OpCheck& check) {
    Use(HWY_AVX3);
    EXPECT_OK(
        CheckSameBits(*one_thread_, *one_thread_, std::move(graph), check, [] { Use(HWY_AVX2); }));
  };
  for (const FormatInfo& format : AllFormats()) {
    expect_same(Model(format.format), {.lengths = {70}});
    TestGraph segmented;
    segmented.Output(segmented.Linear(segmented.Input(2304), format.format, 21));
    expect_same(std::move(segmented), {.lengths = {20}});
  }
  expect_same(OddLayer(), {});
  expect_same(VariedLayer(), {});
}

// Without fused multiply-add the bits are others, but no less repeatable.
TEST_F(CpuTest, WorksWithoutSimd) {
  Use(HWY_STATIC_TARGET);
  for (const FormatInfo& format : AllFormats()) {
    TestGraph g;
    g.Output(g.Linear(g.Input(512), format.format, 21));
    EXPECT_OK(Check(*one_thread_, std::move(g), {.tolerance = kF32Tolerance, .lengths = {20}}));
  }
  EXPECT_OK(Check(*one_thread_, OddLayer(), {.rules = {"attention"}, .lengths = {40}}));
}

TEST_F(CpuTest, ProductsKeepF32Accuracy) {
  for (const FormatInfo& format : AllFormats()) {
    TestGraph g;
    g.Output(g.Linear(g.Input(2304), format.format, 70));
    EXPECT_OK(Check(*one_thread_, std::move(g), {.tolerance = 1e-6, .lengths = {20}}));
  }
}

// So many rows leave the last task of a product a single one.
TEST_F(CpuTest, AProductOf65537Rows) {
  TestGraph g;
  g.Output(g.Linear(g.Input(32, Rows::Fixed(65537)), Format::kF32, 8));
  EXPECT_OK(Check(*one_thread_, std::move(g), {.tolerance = kF32Tolerance, .lengths = {}}));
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
  float sum = 0;
  cpu::DotProducts(cpu::Method::kStream, {row.data(), 1, kDepth}, weight, kRow, {&sum, 1, 1},
                   nullptr);
  EXPECT_EQ(sum, kDepth * 0.25f);
}

TEST(Half, RowsRoundAsSingleNumbersDo) {
  std::vector<float> numbers = {NAN, -NAN, INFINITY, -INFINITY, 1e9f, -0.0f};
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (HalfToFloat(bits) + HalfToFloat(bits + 1)) / 2;
    numbers.insert(numbers.end(),
                   {middle, -std::nextafter(middle, 0.0f), std::nextafter(middle, 1e9f)});
  }
  std::vector<uint16_t> expected(numbers.size());
  std::ranges::transform(numbers, expected.begin(), cpu::ToFiniteHalf);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::vector<uint16_t> halves(numbers.size());
    cpu::RoundToHalves(numbers, halves.data());
    EXPECT_TRUE(halves == expected) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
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
