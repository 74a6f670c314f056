// What a back end reports, and what it declines.
#include <limits>
#include <numeric>

#include "graph/verifier.h"
#include "tests/backends/backend_test.h"
#include "tests/backends/rig.h"

namespace isofuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class FaultsTest : public BackendTest {
 protected:
  // The faults of one step of `rows` tokens, whose inputs are ones but for one number of row 2.
  std::vector<int> FaultsWith(const Rig& rig, int rows, ValueId spoilt, float number) const {
    const Graph& graph = rig.plan().graph;
    for (const ValueId input : graph.inputs) {
      std::vector<float> numbers(static_cast<size_t>(rows) * graph.columns(input), 1);
      if (input == spoilt) numbers[2 * graph.columns(input) + 5] = number;
      EXPECT_OK(rig.Write(input, numbers));
    }
    const TokenRun run = {0, std::vector<TokenId>(rows), {PageTable{1, 0}}};
    EXPECT_OK(rig.program().Submit({{run}, {{.row = 0}, {.row = 2}}}));
    return rig.program().Wait().value().faulty_rows;
  }

  void ExpectEachInputIsChecked(TestGraph g, bool fuse, std::span<const float> numbers) const {
    Graph graph = std::move(g).Finish().value();
    if (fuse) graph = FuseFor(backend(), graph, {"attention"}).value();
    ASSERT_OK_AND_ASSIGN(const Rig rig, Rig::Create(backend(), graph, {40, 2, 2}));
    for (const int rows : {3, 40}) {
      for (const ValueId input : graph.inputs) {
        for (const float number : numbers) {
          EXPECT_THAT(FaultsWith(rig, rows, input, number), ElementsAre(2))
              << graph[input].name << ": " << number;
        }
      }
      EXPECT_THAT(FaultsWith(rig, rows, graph.inputs[0], 65504), IsEmpty());
    }
  }

  static constexpr float kEndless = std::numeric_limits<float>::infinity();
  static constexpr float kNotFinite[] = {std::numeric_limits<float>::quiet_NaN(), kEndless,
                                         -kEndless};
};

ISOFUSE_ON_EVERY_BACKEND(FaultsTest);

TEST_P(FaultsTest, OnlyTheRowWithABadQueryKeyOrValueIsFaulty) {
  for (const auto& [fuse, format] :
       {std::pair(true, Format::kF16), {false, Format::kF16}, {true, Format::kQ8_0}}) {
    TestGraph g(64);
    const ValueId queries = g.Input(32);
    const ValueId keys = g.Input(32);
    g.Output(g.Attend(queries, keys, g.Input(32), 32, {.cache = format}));
    ExpectEachInputIsChecked(std::move(g), fuse, kNotFinite);
  }
}

TEST_P(FaultsTest, ACacheReportsWhatItCannotHold) {
  TestGraph g(64);
  g.CacheWrite(g.Input(32), {CacheRole::kValues, 32});
  ExpectEachInputIsChecked(std::move(g), false, std::array{65536.0f, -1e9f});
}

TEST_P(FaultsTest, LogitsOfTokensAndOfExpertsAreChecked) {
  TestGraph g(64);
  const ValueId logits = g.Input(300);
  g.Sample(g.SoftCap(g.SelectOutputs(logits), 30));
  g.Output(g.Route(g.Silu(g.Input(8)), 2, true).shares);
  ExpectEachInputIsChecked(std::move(g), false, kNotFinite);
}

// No kernel has this order, so a back end that took it for the usual one would be wrong.
TEST_P(FaultsTest, StagesInAnotherOrderAreDeclinedOrHonoured) {
  TestGraph g;
  const ValueId activated = g.Silu(g.Linear(g.Input(64), Format::kF16, 48));
  const ValueId out = g.AddBias(activated, g.Vector(48, 0, 1));
  g.Output(out);
  Graph graph = g.graph();
  ops::Product product = std::get<ops::Product>(graph.ops[0]);
  product.parts[0].out = out;
  product.parts[0].stages = {ops::stage::Activate{ops::Activation::kSilu},
                             ops::stage::Bias{std::get<ops::AddBias>(graph.ops[2]).bias}};
  graph.ops = {product};
  ASSERT_OK(Verify(graph));
  if (GetParam() != "cpu") {
    EXPECT_THAT(backend().Supports(graph, product), FailsWith("product+silu+bias as one op"));
    return;
  }
  const auto results = [&](const Graph& which) {
    const Rig rig = Rig::Create(backend(), which, {.tokens = 1}).value();
    EXPECT_OK(rig.Write(which.inputs[0], std::vector<float>(64, 0.5f)));
    EXPECT_OK(rig.Run({{{0, {0}}}}));
    return rig.Read(out, 1).value();
  };
  EXPECT_EQ(results(graph), results(g.graph()));
}

}  // namespace
}  // namespace isofuse::testing
