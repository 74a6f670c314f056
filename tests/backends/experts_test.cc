// Mixtures of experts. Routes are made from inputs, so that no rounding can change a choice.
#include <cmath>
#include <limits>

#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using enum Format;

struct Mixture {
  int experts;
  int slots;
  int width;
  int hidden;
  Format format;
};

class ExpertsTest : public BackendTest {
 protected:
  void ExpectRoutes(OpCheck check) const {
    check.tolerance = kF32Tolerance;
    for (const auto& [experts, slots] : {std::pair(128, 8), {37, 5}, {4, 4}, {3, 1}}) {
      TestGraph g;
      const ValueId logits = g.Input(experts);
      const ops::Route of_all = g.Route(logits, slots, /*among_chosen=*/false);
      g.Output(of_all.experts);
      g.Output(of_all.shares);
      Expect(g, g.Route(logits, slots, /*among_chosen=*/true).shares, check);
    }
  }

  // The router's logits are input 0.
  void ExpectBlock(const Mixture& mixture, OpCheck check = {}) const {
    TestGraph g;
    const ValueId logits = g.Input(mixture.experts);
    const ValueId a = g.Input(mixture.width);
    const ValueId x = g.Add(a, g.Input(mixture.width));
    const ValueId normed = g.Norm(x);
    const ops::Route route = g.Route(logits, mixture.slots, true);
    const ValueId hidden = g.GatedExperts(normed, route, mixture.format, mixture.hidden);
    g.Output(hidden);
    const ValueId down = g.Experts(hidden, route, mixture.format, mixture.hidden, mixture.width);
    check.rules = {"gated_product", "mix_experts", "product_residual", "add_rms_norm",
                   "norm_product"};
    Expect(g, g.Norm(g.Add(x, g.MixExperts(down, route.shares))), check);
  }
};

ISOFUSE_ON_EVERY_BACKEND(ExpertsTest);

TEST_P(ExpertsTest, Routes) {
  ExpectRoutes({.fill = [](const InputCell& cell) { return 500 + 3 * cell.normal; }});
}

TEST_P(ExpertsTest, TiesGoToTheLowestExpert) {
  ExpectRoutes({.fill = [](const InputCell& cell) { return std::round(cell.normal); }});
}

TEST_P(ExpertsTest, RoutesPastMinusInfinity) {
  const auto fill = [](const InputCell& cell) {
    return cell.column % 3 == 1 ? cell.normal : -std::numeric_limits<float>::infinity();
  };
  ExpectRoutes({.fill = fill});
}

TEST_P(ExpertsTest, PlainProductsAndMixing) {
  TestGraph g;
  const ops::Route route = g.Route(g.Input(5), 3, false);
  g.Output(g.Experts(g.Input(96), route, kQ8_0, 96, 77));
  g.Output(g.Experts(g.Input(3 * 33), route, kF16, 33, 19));
  Expect(g, g.MixExperts(g.Input(3 * 45), route.shares));
}

TEST_P(ExpertsTest, FusedBlock) {
  ExpectBlock({6, 2, 96, 160, kBF16});
  ExpectBlock({16, 4, 256, 256, kQ4_K}, {.lengths = {70, 1}});
  ExpectBlock({128, 8, 64, 32, kQ8_0}, {.lengths = {70, 1}});
}

TEST_P(ExpertsTest, ExpertsOfSeveralSegments) {
  ExpectBlock({12, 8, 96, 704, kQ8_0}, {.lengths = {5, 1}});
  ExpectBlock({10, 9, 40, 1056, kBF16}, {.lengths = {3}});
}

TEST_P(ExpertsTest, ASharedExpertWithAShareOfItsOwn) {
  for (const int depth : {288, 1056}) {
    TestGraph g;
    const ValueId share = g.Input(1);
    const ValueId mixed = g.MixExperts(g.Linear(g.Input(depth), kQ8_0, 77), share);
    Expect(g, g.Norm(g.Add(g.Input(77), mixed)), {.lengths = {20, 1}});
  }
}

// A product that makes the choice itself must agree with the shares.
TEST_P(ExpertsTest, BlocksWithTiedLogits) {
  for (const float spread : {0.0f, 2.0f, 30.0f}) {
    const auto fill = [&](const InputCell& cell) {
      return cell.input == 0 ? std::round(spread * cell.normal) / 16 : cell.normal;
    };
    ExpectBlock({70, 8, 32, 32, kQ8_0}, {.lengths = {9, 1}, .fill = fill});
  }
}

TEST_P(ExpertsTest, EveryTokenChoosesTheSameExperts) {
  const auto fill = [](const InputCell& cell) {
    return cell.normal + (cell.input == 0 && cell.column % 3 == 2 ? 20.0f : 0.0f);
  };
  ExpectBlock({6, 2, 64, 96, kQ4_0}, {.fill = fill});
}

}  // namespace
}  // namespace isofuse::testing
