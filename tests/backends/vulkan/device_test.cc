// What the op suite does not reach: Vulkan's limits, its failures, and the settings.
#include <dlfcn.h>

#include <numeric>

#include "backends/vulkan/driver/physical_device.h"
#include "backends/vulkan/vulkan_backend.h"
#include "tests/backends/op_check.h"
#include "tests/backends/rig.h"
#include "tests/backends/vulkan/vulkan_test.h"

namespace isofuse::vulkan {
namespace {

using ::testing::HasSubstr;
using testing::Rig;
using testing::TestGraph;

Step StepOf(std::vector<TokenId> tokens) {
  const std::vector<PageId> pages(tokens.size() / 32 + 1);
  return {{{0, std::move(tokens), {pages}}}};
}

absl::StatusOr<Rig> RigFor(Backend& backend, TestGraph graph, int rows) {
  ASSIGN_OR_RETURN(Graph finished, std::move(graph).Finish());
  return Rig::Create(backend, std::move(finished), {rows, 0, 1});
}

TEST_F(OnVulkan, LavapipeIsAsItWasAskedToBe) {
  const char* subgroup = std::getenv("ISOFUSE_EXPECTED_SUBGROUP");
  if (subgroup == nullptr) GTEST_SKIP() << "only under on_lavapipe";
  EXPECT_THAT(Opened()->device().details, HasSubstr(std::string("subgroups of ") + subgroup + ","));
  EXPECT_NE(dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD), nullptr);
  EXPECT_EQ(OpenBackend({}).value()->device().backend, "cpu");
}

TEST_F(OnVulkan, OverridesAreShownOrRefused) {
  const ScopedVariable overrides("ISOFUSE_VULKAN", "add_rms_norm=off");
  EXPECT_THAT(isofuse::ListDevices("vulkan")->front().details,
              ::testing::ContainsRegex("no add_rms_norm fusion, .* overrides add_rms_norm=off"));
  EXPECT_THAT(OpenBackend({.name = "vulkan", .settings = "subgroup=3"}), FailsWith("not '3'"));

  TestGraph g;
  g.Output(g.Norm(g.Add(g.Input(64), g.Input(64))));
  ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(g).Finish());
  if (!Opened()->device().portable()) {
    EXPECT_THAT(testing::FuseFor(*Opened(), graph, {"add_rms_norm"}),
                FailsWith("add_rms_norm=off"));
  }
  EXPECT_OK(testing::FuseFor(*Opened("matrices=off"), graph, {"add_rms_norm"}));
  EXPECT_OK(testing::FuseFor(*Opened("add_rms_norm=on"), graph, {"add_rms_norm"}));
}

TEST_F(OnVulkan, UnrollingStagingAndSlicingChangeNoBit) {
  TestGraph g;
  g.LanguageModel(Format::kQ4_0, 203);
  EXPECT_OK(testing::CheckSameBits(
      *Opened("unroll=off"), *Opened("unroll=on,mapped=off,submission_gflop=1,prefill_groups=1"),
      std::move(g), {.lengths = {104}}));
}

TEST_F(OnVulkan, MoreThan65535Workgroups) {
  constexpr int kRows = 65600;
  TestGraph g(kRows);
  const ValueId x = g.Input(1);
  const ValueId doubled = g.Scale(x, 2);
  g.Output(doubled);
  const std::unique_ptr<Backend> backend = Opened();
  ASSERT_OK_AND_ASSIGN(const Rig rig, RigFor(*backend, std::move(g), kRows));
  std::vector<float> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  ASSERT_OK(rig.Write(x, rows));
  ASSERT_OK(rig.Run(StepOf(std::vector<TokenId>(kRows))));
  ASSERT_OK_AND_ASSIGN(const std::vector<float> got, rig.Read(doubled, kRows));
  for (int row = 0; row < kRows; ++row) ASSERT_EQ(got[row], 2 * row);
}

// Looks up the first and the last rows of a table of `bytes`, whose other rows are zeros.
void ExpectLargeTable(Backend& backend, size_t bytes) {
  constexpr int kColumns = 4096;
  const int rows = static_cast<int>(bytes / sizeof(uint16_t) / kColumns);
  const std::shared_ptr<uint16_t> halves(static_cast<uint16_t*>(std::calloc(bytes, 1)), std::free);
  const std::vector<TokenId> tokens = {0, rows / 2, rows - 17, rows - 1};
  for (const TokenId token : tokens) {
    uint16_t* row = halves.get() + size_t{kColumns} * token;
    std::iota(row, row + kColumns, 0x3000 + token % 1000);
  }
  const Weight table = {
      "table", Format::kF16, rows, kColumns, std::as_bytes(std::span(halves.get(), bytes / 2)),
      halves};
  TestGraph g;
  const ValueId x = g.Embed(g.Constant(table));
  g.Output(x);
  ASSERT_OK_AND_ASSIGN(const Rig rig, RigFor(backend, std::move(g), 4));
  ASSERT_OK(rig.Run(StepOf(tokens)));
  std::vector<float> expected(tokens.size() * kColumns);
  for (size_t i = 0; i < tokens.size(); ++i) {
    table.DecodeRow(tokens[i], std::span(expected).subspan(i * kColumns, kColumns));
  }
  EXPECT_TRUE(rig.Read(x, tokens.size()).value() == expected);
}

// 128 MiB is the smallest maxStorageBufferRange that a device may have, and lavapipe's.
TEST_F(OnVulkan, ATensorAboveTheStorageBufferRange) {
  ExpectLargeTable(*Opened("mapped=off"), size_t{136} << 20);
}

// Past 2^31, and past 2^32 if the device allocates that much at once.
TEST_F(OnVulkan, TheLargestOffsets) {
  const PhysicalDevice device = FindDevices(*LoadApi())->front();
  const size_t megabytes = std::min<size_t>(4200, (device.max_allocation >> 20) * 63 / 64);
  if (megabytes <= 2048 || device.facts.memory_bytes < 2 * megabytes << 20) {
    GTEST_SKIP() << "the device allocates at most " << device.max_allocation << " bytes";
  }
  ExpectLargeTable(*Opened(), megabytes << 20);
}

// Real entry points, of which one fails from its nth call on.
class FailingDevice : public OnVulkan {
 protected:
  template <auto kFunction, VkResult kError>
  void FailAfter(int calls) {
    calls_left = calls;
    api_ = *LoadApi();
    api_.*kFunction = [](auto... arguments) {
      return calls_left-- > 0 ? ((*LoadApi()).*kFunction)(arguments...) : kError;
    };
  }

  absl::Status LoadAndRun() {
    ASSIGN_OR_RETURN(const auto backend, OpenWith(api_, {.settings = "mapped=off"}));
    TestGraph g;
    g.Output(g.Embed(g.Matrix(Format::kF16, 5000, 128, 1)));
    ASSIGN_OR_RETURN(const Rig rig, RigFor(*backend, std::move(g), 2));
    return rig.Run(StepOf({1, 2})).status();
  }

  // Fails each call in turn, until there are none left to fail.
  template <auto kFunction, VkResult kError>
  void ExpectEachFailureReported(absl::StatusCode code, const std::string& message) {
    for (int calls = 0;; ++calls) {
      FailAfter<kFunction, kError>(calls);
      const absl::Status status = LoadAndRun();
      if (calls_left >= 0) {
        EXPECT_OK(status);
        EXPECT_GT(calls, 1);
        return;
      }
      ASSERT_EQ(status.code(), code) << status;
      ASSERT_THAT(status, FailsWith(message));
    }
  }

  static inline int calls_left = 0;
  Api api_;
};

TEST_F(FailingDevice, OutOfMemoryIsAnErrorWithBothNumbers) {
  ExpectEachFailureReported<&Api::AllocateMemory, VK_ERROR_OUT_OF_DEVICE_MEMORY>(
      absl::StatusCode::kResourceExhausted, " MB: out of device memory");
}

TEST_F(FailingDevice, BackEndsShareADeviceUntilItIsLost) {
  static int opened = 0;
  FailAfter<&Api::QueueSubmit, VK_ERROR_DEVICE_LOST>(1000);
  api_.CreateDevice = [](auto... arguments) {
    ++opened;
    return LoadApi()->CreateDevice(arguments...);
  };
  opened = 0;
  ASSERT_OK_AND_ASSIGN(const auto kept, OpenWith(api_, {}));
  EXPECT_OK(LoadAndRun());
  EXPECT_EQ(opened, 1);
  calls_left = 0;
  EXPECT_THAT(LoadAndRun(), FailsWith("the device was lost"));
  calls_left = 1000;
  EXPECT_OK(LoadAndRun());
  EXPECT_EQ(opened, 2);
}

TEST_F(FailingDevice, ALostDeviceIsAnErrorWhereverItHappens) {
  ExpectEachFailureReported<&Api::QueueSubmit, VK_ERROR_DEVICE_LOST>(absl::StatusCode::kInternal,
                                                                     "the device was lost");
}

}  // namespace
}  // namespace isofuse::vulkan
