#include "graph/fusion/fusion.h"

#include <random>

#include "tests/graph/blocks.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::Status Anything(const Graph&, const Op&) { return absl::OkStatus(); }

FusedGraph Fused(GraphBuilder b, ValueId result) {
  b.Output(result);
  return Fuse(std::move(b).Finish().value(), Anything).value();
}

std::vector<std::string> Names(const FusedGraph& fused) {
  std::vector<std::string> names;
  for (const Op& op : fused.graph.ops) names.push_back(NameOf(op));
  return names;
}

std::vector<std::string> Reasons(const FusedGraph& fused, const std::string& rule) {
  std::vector<std::string> reasons;
  for (const RuleReport& report : fused.rules) {
    if (report.rule != rule) continue;
    for (const RuleReport::Declined& declined : report.declined) reasons.push_back(declined.reason);
  }
  return reasons;
}

TEST(Fusion, ADecoderLayerBecomesFiveOps) {
  ASSERT_OK_AND_ASSIGN(const FusedGraph fused, Fuse(Decoder(1), Anything));
  EXPECT_THAT(Names(fused),
              ElementsAre("embed+squares", "norm+qkv+bias+head_norm+rope+cache_write", "attention",
                          "product+residual+squares", "norm+gated_product",
                          "product+residual+squares", "norm+select+product", "sample"));
  for (const RuleReport& report : fused.rules)
    EXPECT_THAT(report.declined, IsEmpty()) << report.rule;
}

TEST(Fusion, OtherFamiliesBlocksFuseToo) {
  ASSERT_OK_AND_ASSIGN(const FusedGraph fused, Fuse(OtherBlocks(), Anything));
  EXPECT_THAT(Names(fused),
              ElementsAre("embed", "embed_positions", "add+layer_norm", "qkv+cache_write",
                          "attention+soft_cap+window", "product+squares", "norm+add+squares",
                          "norm+product", "route", "norm+gated_experts+gelu",
                          "expert_product+mix+residual+squares", "norm+product"));
}

TEST(Fusion, AConvolutionAndAttentionOverItsPixels) {
  GraphBuilder b(1);
  const Weight filters = b.graph()[Zeros(b, kWidth, 9)];
  const ValueId sums = b.Convolution(b.Input(3, Rows::Fixed(20)), filters, {}, {20, 3, 2, 1});
  const ValueId x = b.Activate(b.AddBias(sums, Zeros(b, 1, kWidth)), ops::Activation::kRelu);
  const ValueId keys = b.CacheWrite(x, kKeys);
  const Scoring scoring = {.slopes = Zeros(b, 1, kWidth / kHeadSize),
                           .mask = b.Input(10, Rows::Fixed(10)),
                           .causal = false};
  const ValueId attended = b.Attention(x, keys, b.CacheWrite(x, kValues), scoring);
  EXPECT_THAT(Names(Fused(b, attended)), ElementsAre("im2col", "product+bias+relu", "cache_write",
                                                     "cache_write", "full_attention+alibi+mask"));
}

TEST(Fusion, AnySubsetOfRulesGivesAValidGraph) {
  const std::vector<std::string> rules = FusionRuleNames();
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const unsigned subset = random();
    std::vector<std::string> disabled;
    for (size_t i = 0; i < rules.size(); ++i) {
      if ((subset >> i & 1) != 0) disabled.push_back(rules[i]);
    }
    EXPECT_OK(Fuse(OtherBlocks(), Anything, disabled));
    ASSERT_OK_AND_ASSIGN(const FusedGraph fused, Fuse(Decoder(2), Anything, disabled));
    for (const std::string& rule : disabled) {
      EXPECT_THAT(Reasons(fused, rule), ElementsAre("the rule is turned off"));
    }
  }
}

TEST(Fusion, AnUnknownRuleIsRefused) {
  const std::vector<std::string> disabled = {"atention"};
  EXPECT_THAT(Fuse(Decoder(1), Anything, disabled), FailsWith("no fusion rule 'atention'"));
}

TEST(Fusion, TheBackEndsRefusalIsReported) {
  const auto no_attention = [](const Graph&, const Op& op) {
    return std::holds_alternative<ops::Attention>(op) ? absl::UnimplementedError("odd heads")
                                                      : absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(const FusedGraph fused, Fuse(Decoder(2), no_attention));
  EXPECT_THAT(Reasons(fused, "attention"), ElementsAre("odd heads", "odd heads"));
  EXPECT_THAT(Names(fused), Contains("softmax"));
}

TEST(Fusion, AChainOfAddsKeepsItsOrder) {
  GraphBuilder b(kContext);
  const std::vector x = {b.Input(kWidth), b.Input(kWidth), b.Input(kWidth), b.Input(kWidth)};
  const ValueId normed = Norm(b, b.Add(x[3], b.Add(b.Add(x[0], x[1]), x[2])));
  const FusedGraph fused = Fused(b, normed);
  ASSERT_THAT(Names(fused), ElementsAre("add+squares", "rms_norm_from_squares"));
  std::vector<ValueId> terms = std::get<ops::Add>(fused.graph.ops[0]).terms;
  std::sort(terms.begin(), terms.begin() + 2);
  EXPECT_EQ(terms, x);
}

TEST(Fusion, ALongChainIsCut) {
  GraphBuilder b(kContext);
  ValueId sum = b.Input(kWidth);
  for (size_t i = 0; i < ops::Add::kMaxTerms; ++i) sum = b.Add(sum, b.Input(kWidth));
  const ValueId normed = Norm(b, sum);
  EXPECT_THAT(Names(Fused(b, normed)), ElementsAre("add", "add+squares", "rms_norm_from_squares"));
}

TEST(Fusion, ANormThatStandsAloneTakesInItsAdd) {
  GraphBuilder b(kContext);
  const ValueId normed = Norm(b, b.Add(b.Input(kWidth), b.Input(kWidth)));
  EXPECT_THAT(Names(Fused(b, normed)), ElementsAre("add+rms_norm"));
}

TEST(Fusion, TwoNormsShareOneRowsSquares) {
  GraphBuilder b(kContext);
  const ValueId sum = b.Add(b.Input(kWidth), b.Input(kWidth));
  const ValueId both = b.Multiply(Norm(b, sum), Norm(b, sum));
  EXPECT_THAT(Names(Fused(b, both)), ElementsAre("add+squares", "rms_norm_from_squares",
                                                 "rms_norm_from_squares", "multiply"));
}

TEST(Fusion, AValueNeededElsewhereIsNotAbsorbed) {
  GraphBuilder b(kContext);
  const ValueId x = b.Input(kWidth);
  const ValueId product = Project(b, x);
  b.Output(product);
  const ValueId sum = b.Add(x, product);
  const FusedGraph fused = Fused(b, sum);
  EXPECT_THAT(Names(fused), ElementsAre("product", "add"));
  EXPECT_THAT(Reasons(fused, "product_residual"), ElementsAre(HasSubstr("needed elsewhere")));
}

TEST(Fusion, ANormOfAnInputStaysWhole) {
  GraphBuilder b(kContext);
  const ValueId product = Project(b, Norm(b, b.Input(kWidth)));
  const FusedGraph fused = Fused(b, product);
  EXPECT_THAT(Names(fused), ElementsAre("rms_norm", "product"));
  EXPECT_THAT(Reasons(fused, "norm_product"), ElementsAre("the norm has no partial sums"));
}

}  // namespace
}  // namespace isofuse::testing
