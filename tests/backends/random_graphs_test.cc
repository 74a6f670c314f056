// Seeded graphs that no family would make. Their values have several readers, or one reader twice,
// so fusion rules meet patterns that overlap and buffers have tangled lifetimes.
#include <random>

#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

constexpr int kWidth = 64;

class RandomGraph {
 public:
  RandomGraph(TestGraph& graph, int seed, Rows rows)
      : g_(graph), random_(seed), values_{g_.Input(kWidth, rows), g_.Input(kWidth, rows)} {
    values_.push_back(g_.Linear(values_[0], Format::kF16, kWidth, /*bias=*/true));
  }

  ValueId Grow() {
    if (values_.size() > 3 && Below(6) == 0) g_.Output(values_.back());
    values_.push_back(NewValue(Operand()));
    return values_.back();
  }

 private:
  int Below(size_t end) { return static_cast<int>(random_() % end); }

  // Often the newest, which makes the chains that rules look for.
  ValueId Operand() { return Below(2) == 0 ? values_.back() : values_[Below(values_.size())]; }

  ValueId Linear(ValueId x) {
    values_.push_back(g_.Linear(x, Format::kF16, kWidth, Below(2) == 0));
    return values_.back();
  }

  ValueId NewValue(ValueId x) {
    switch (Below(10)) {
      case 0:
        return g_.Norm(x);
      case 1:
        return g_.CentredNorm(x);
      case 2:
        return g_.Silu(x);
      case 3:
        return g_.Multiply(x, Operand());
      case 4: {
        const ValueId gate = g_.Silu(Linear(x));
        return g_.Multiply(gate, Linear(x));
      }
      case 5: {
        const ValueId input = g_.Norm(x);
        const auto part = [&] { return Below(6) == 0 ? input : Linear(input); };
        const ValueId queries = part();
        const ValueId keys = part();
        return g_.Attend(queries, keys, part(), kWidth / 2);
      }
      case 6:
        return Linear(x);
      default:
        return g_.Add(x, Operand());
    }
  }

  TestGraph& g_;
  std::mt19937 random_;
  std::vector<ValueId> values_;
};

class RandomGraphsTest : public BackendTest {};

ISOFUSE_ON_EVERY_BACKEND(RandomGraphsTest);

TEST_P(RandomGraphsTest, FusingChangesNoResult) {
  constexpr int kGraphs = 60;
  constexpr int kSteps = 7;
  constexpr double kWholeModelTolerance = 1e-2;  // Roundings compound, as they do over layers.
  for (int seed = 0; seed < kGraphs && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool fixed = seed % 3 == 0;
    TestGraph g(/*context=*/40);
    RandomGraph graph(g, seed, fixed ? Rows::Fixed(11) : Rows::kTokens);
    ValueId last{};
    for (int step = 0; step < kSteps; ++step) last = graph.Grow();
    Expect(g, seed % 3 == 1 ? g.SelectOutputs(last) : last,
           {.rules = {"product_bias"},
            .tolerance = kWholeModelTolerance,
            .lengths = fixed ? std::vector<int>() : std::vector{35, 1, 4}});
  }
}

}  // namespace
}  // namespace isofuse::testing
