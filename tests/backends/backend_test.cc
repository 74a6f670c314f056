#include "tests/backends/backend_test.h"

#include <algorithm>

#include "tests/support/use_backend.h"

namespace isofuse::testing {

void BackendTest::SetUp() {
  UseBackend(GetParam());
  if (IsSkipped() || HasFatalFailure()) return;
  ASSERT_OK_AND_ASSIGN(backend_, OpenBackend({.name = GetParam()}));
}

void BackendTest::Expect(TestGraph& graph, ValueId value, const OpCheck& check) const {
  graph.Output(value);
  const absl::Status status = Check(*backend_, std::move(graph), check);
  EXPECT_TRUE(status.ok()) << status.message();
}

void BackendTest::ExpectAttention(Heads heads, const AttentionOptions& options,
                                  OpCheck check) const {
  TestGraph g(std::ranges::max(check.lengths) + 5);
  const ValueId queries = g.Input(heads.size * heads.group * heads.cached);
  const ValueId keys = g.Input(heads.size * heads.cached);
  const ValueId values = g.Input(heads.size * heads.cached);
  check.rules = {"attention"};
  Expect(g, g.Attend(queries, keys, values, heads.size, options), check);
}

namespace {

using DeviceTest = BackendTest;
ISOFUSE_ON_EVERY_BACKEND(DeviceTest);

TEST_P(DeviceTest, DescribesItsDevice) {
  EXPECT_EQ(backend().device().backend, GetParam());
  EXPECT_NE(backend().device().name, "");
  EXPECT_GT(backend().device().memory_bytes, 0);
  ASSERT_OK_AND_ASSIGN(const double bytes_a_second, backend().MeasureBandwidth());
  EXPECT_GT(bytes_a_second, 1e7);
  EXPECT_LT(bytes_a_second, 1e14);
}

TEST_P(DeviceTest, RefusesADeviceThatIsNotThere) {
  EXPECT_THAT(OpenBackend({.name = GetParam(), .device = 99}), FailsWith("device 99"));
  EXPECT_THAT(OpenBackend({.name = GetParam(), .device = -1}), FailsWith("device -1"));
}

TEST(Registry, AutoFindsADevice) { EXPECT_OK(OpenBackend({})); }

TEST(Registry, PortableIsNeverCuda) {
  EXPECT_THAT(OpenBackend({.name = "cuda", .portable = true}), FailsWith("no portable arithmetic"));
  ASSERT_OK_AND_ASSIGN(const auto backend, OpenBackend({.portable = true}));
  EXPECT_TRUE(backend->device().portable());
}

TEST(Registry, NeverFallsBack) {
  for (const std::string& name : BackendNames()) {
    EXPECT_EQ(OpenBackend({.name = name}).status(), ListDevices(name).status()) << name;
  }
  EXPECT_THAT(OpenBackend({.name = "gpu"}), FailsWith("unknown back end 'gpu'"));
}

}  // namespace
}  // namespace isofuse::testing
