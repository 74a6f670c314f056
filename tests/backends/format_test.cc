// The formats beyond BasicFormats, each through every op that reads a matrix.
#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using enum Format;

class FormatTest : public BackendTest {
 protected:
  // At `tiny`, the format's scales are subnormal in f16.
  void ExpectFormat(Format format, float tiny) const {
    const int odd_depth = Info(format).block_weights == 256 ? 768 : 608;
    ExpectProduct(format, odd_depth, 203, 0.04f);
    ExpectProduct(format, 2304, 35, 0.02f);
    ExpectProduct(format, 512, 50, tiny);
    ExpectLayer(format, odd_depth);
  }

 private:
  void ExpectProduct(Format format, int depth, int columns, float magnitude) const {
    TestGraph g;
    const ValueId x = g.Input(depth);
    Expect(g, g.Product(x, g.Matrix(format, columns, depth, magnitude)), {.lengths = {140, 1, 37}});
  }

  // The blocks do not feed each other, so that their errors do not add up.
  void ExpectLayer(Format format, int width) const {
    TestGraph g;
    g.CentreGroups();
    const ValueId x = g.Embed(g.Matrix(format, 203, width, 1));
    const ValueId normed = g.Norm(x);
    g.Output(x);
    g.Output(g.SelfAttention(normed, {{64, 2, 1}, format, kQ8_0, format}));
    g.Output(g.Gated(normed, format, format, 139));
    const ValueId residual = g.Input(203);
    Expect(g, g.Norm(g.Add(residual, g.Linear(x, format, 203, true))),
           {.rules = {"qkv_rope_cache", "gated_product", "product_bias", "product_residual",
                      "norm_product"},
            .lengths = {66, 1, 9}});
  }
};

ISOFUSE_ON_EVERY_BACKEND(FormatTest);

TEST_P(FormatTest, Q41) { ExpectFormat(kQ4_1, 2e-5f); }
TEST_P(FormatTest, Q51) { ExpectFormat(kQ5_1, 3e-5f); }
TEST_P(FormatTest, Q2K) { ExpectFormat(kQ2_K, 5e-5f); }
TEST_P(FormatTest, Q3K) { ExpectFormat(kQ3_K, 1e-4f); }
TEST_P(FormatTest, Q5K) { ExpectFormat(kQ5_K, 1e-3f); }
TEST_P(FormatTest, Iq4Nl) { ExpectFormat(kIQ4_NL, 2e-4f); }
TEST_P(FormatTest, Iq4Xs) { ExpectFormat(kIQ4_XS, 2e-3f); }
TEST_P(FormatTest, Mxfp4) { ExpectFormat(kMXFP4, 1e-7f); }

}  // namespace
}  // namespace isofuse::testing
