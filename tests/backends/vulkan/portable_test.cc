// The portable shaders against the oracle, where the op suite does not take them, and what becomes
// of a device that differs.
#include <cmath>

#include "backends/vulkan/driver/physical_device.h"
#include "backends/vulkan/vulkan_backend.h"
#include "tests/backends/op_check.h"
#include "tests/backends/vulkan/vulkan_test.h"

namespace isofuse::vulkan {
namespace {

using ::testing::HasSubstr;
using testing::TestGraph;

class Portable : public OnVulkan {
 protected:
  static void ExpectOracle(TestGraph graph, const testing::OpCheck& check,
                           const std::string& settings = "") {
    ASSERT_OK_AND_ASSIGN(const auto backend,
                         OpenBackend({.name = "vulkan", .settings = settings, .portable = true}));
    EXPECT_OK(testing::CheckPortable(*backend, std::move(graph), check, 1,
                                     [&](int) { return settings; }));
  }

  // As far as the device has them.
  static const char* WithIntegerMatrices() {
    return HasIntegerMatrices() ? "prefill_groups=1,integer_matrices=on" : "prefill_groups=1";
  }

  static bool HasIntegerMatrices() {
    return FindDevices(*LoadApi())->front().facts.integer_shape.has_value();
  }

  // Of a driver that compiles each instruction of kOpcode as Spoil leaves it.
  template <uint32_t kOpcode, void (*Spoil)(std::span<uint32_t>)>
  static Api Spoilt() {
    Api api = *LoadApi();
    api.CreateShaderModule = [](VkDevice device, const VkShaderModuleCreateInfo* given,
                                auto... rest) {
      std::vector<uint32_t> code(given->pCode, given->pCode + given->codeSize / 4);
      for (size_t at = 5; at < code.size(); at += code[at] >> 16) {
        if ((code[at] & 0xffff) == kOpcode) Spoil({&code[at], code[at] >> 16});
      }
      VkShaderModuleCreateInfo info = *given;
      info.pCode = code.data();
      return LoadApi()->CreateShaderModule(device, &info, rest...);
    };
    return api;
  }
};

// The depths end in a partial unit, where the format allows it.
TEST_F(Portable, RowsWithScalesOfTheirOwn) {
  TestGraph g;
  for (const Format format : {Format::kQ4_1, Format::kIQ3_XXS, Format::kBF16, Format::kF8_E4M3}) {
    const int depth = RoundUp(333, Info(format).block_weights);
    const Weight weight = g.RandomWeight(format, 3, depth, 1);
    const WeightId scaled = g.Constant(weight.Scaled({0.3f, -7, 1e-3f}, 1, depth));
    g.Output(g.Product(g.Input(depth), scaled));
    g.Output(g.Embed(scaled));
  }
  ExpectOracle(std::move(g), {.lengths = {1}});
}

TEST_F(Portable, OperandsAtTheirLimits) {
  constexpr float kPeaks[] = {0, 1e-30f, 0x1p-60f, 32511.99f, 32512, -32767.9f, 32768, 1e25f};
  TestGraph g;
  const ValueId x = g.Input(256);
  for (const Format format : {Format::kQ8_0, Format::kQ5_K, Format::kBF16})
    g.Output(g.Linear(x, format, 32));
  ExpectOracle(std::move(g), {.lengths = {24}, .fill = [&](const testing::InputCell& cell) {
                                const float peak = kPeaks[cell.position % 8];
                                return cell.position < 16 ? std::tanh(cell.normal * 9) * peak
                                                          : peak;
                              }});
}

TEST_F(Portable, AttentionOfAnyHeadSizeAcrossSpans) {
  TestGraph g;
  const ValueId x = g.Input(11);
  g.Output(g.Attend(g.Input(33), x, x, 11, {.soft_cap = 3, .alibi = true, .sinks = true}));
  ExpectOracle(std::move(g), {.rules = {"attention"}, .lengths = {270}});
}

TEST_F(Portable, EveryActivation) {
  TestGraph g;
  const ValueId x = g.Scale(g.Input(333), 9);
  for (int kind = 0; kind <= static_cast<int>(ops::Activation::kClampedPlusOne); ++kind)
    g.Output(g.Activate(x, static_cast<ops::Activation>(kind)));
  ExpectOracle(std::move(g), {.lengths = {12}});
}

TEST_F(Portable, NoSettingChangesABit) {
  for (const char* settings :
       {"add_rms_norm=off,integer_dots=off,integer_matrices=off,walked_tiles=1",
        "few_tokens=32,prefill_groups=4096", WithIntegerMatrices()}) {
    TestGraph g;
    const ValueId sum = g.Add(g.Input(512), g.Input(512));
    g.Output(g.Norm(g.Add(g.Input(37), g.Linear(g.Norm(sum), Format::kQ4_K, 37, true))));
    ExpectOracle(std::move(g), {.rules = {"norm_product"}, .lengths = {101}}, settings);
  }
}

void AsUnsigned(std::span<uint32_t> conversion) { ++conversion[0]; }

TEST_F(Portable, ADeviceThatDiffersIsNotPassedOff) {
  constexpr uint32_t kOpConvertSToF = 111;
  const Api api = Spoilt<kOpConvertSToF, AsUnsigned>();
  EXPECT_THAT(OpenWith(api, {.portable = true}), FailsWith("gives other bits than on the CPU"));
  ASSERT_OK_AND_ASSIGN(const auto backend, OpenWith(api, {.settings = "matrices=off"}));
  EXPECT_FALSE(backend->device().portable());
  EXPECT_THAT(backend->device().details, HasSubstr("it is not portable"));
  EXPECT_TRUE(Opened("matrices=off")->device().portable());
}

void WithoutSigns(std::span<uint32_t> multiplication) { multiplication.back() = 12; }

TEST_F(Portable, WrongIntegerMatricesAreNotUsed) {
  if (!HasIntegerMatrices()) GTEST_SKIP() << "it has none";
  constexpr uint32_t kOpMatrixMulAdd = 4459;
  const Api api = Spoilt<kOpMatrixMulAdd, WithoutSigns>();
  const BackendOptions options = {.settings = "integer_matrices=on", .portable = true};
  ASSERT_OK_AND_ASSIGN(const auto backend, OpenWith(api, options));
  EXPECT_THAT(backend->device().details,
              ::testing::ContainsRegex("^portable shaders, .* give wrong products"));
  EXPECT_THAT(OpenWith(*LoadApi(), options).value()->device().details,
              HasSubstr("with integer matrices"));
}

TEST_F(Portable, NvidiasMatricesAreRefused) {
  EXPECT_THAT(OpenBackend({.name = "vulkan", .settings = "matrices=on", .portable = true}),
              FailsWith("matrices"));
}

}  // namespace
}  // namespace isofuse::vulkan
