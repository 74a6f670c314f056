// Whole models on every back end, against transformers in float32.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <tuple>

#include "backends/registry.h"
#include "graph/fusion/fusion.h"
#include "isofuse/isofuse.h"
#include "models/model_files.h"
#include "tests/models/fixtures.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::Combine, ::testing::ValuesIn;

// Throws, which fails the test with the error's message.
template <typename T>
T ValueOf(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return *std::move(result);
}

std::vector<TokenId> ExpectedTokens(std::string_view name) {
  const std::vector<float> tokens = Expected(name, "tokens");
  return {tokens.begin(), tokens.end()};
}

// The rows of logits that follow each of `tokens`.
std::vector<float> Logits(const Model& model, std::span<const TokenId> tokens) {
  std::vector<float> all;
  const auto append = [&](std::span<const float> row) {
    all.insert(all.end(), row.begin(), row.end());
  };
  ValueOf(ValueOf(model.StartSession()).Score(tokens, {.on_logits = append}));
  return all;
}

double RelativeError(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

bool SameBits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

// The KL divergence of `logits` from a distribution given by its likeliest tokens, with all other
// tokens taken as one.
double Divergence(std::span<const float> ids, std::span<const float> logprobs,
                  std::span<const float> logits) {
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  double divergence = 0;
  double their_rest = 1;
  double our_rest = 1;
  for (size_t i = 0; i < ids.size(); ++i) {
    const double theirs = std::exp(double{logprobs[i]});
    const double ours = std::exp(double{logits[static_cast<size_t>(ids[i])]}) / total;
    divergence += theirs * std::log(theirs / ours);
    their_rest -= theirs;
    our_rest -= ours;
  }
  return divergence + their_rest * std::log(their_rest / our_rest);
}

// The parameters are a back end and a model.
class OnBackend : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (const auto devices = ListDevices(backend()); !devices.ok()) {
      GTEST_SKIP() << devices.status().message();
    }
  }

  static const std::string& backend() { return std::get<0>(GetParam()); }
  static const std::string& name() { return std::get<1>(GetParam()); }

  static Model Load(const std::filesystem::path& path, bool fusion, int prefill_chunk = 512) {
    // With shared prefixes, a second run would not compute anything.
    return ValueOf(Model::Load(path, {.backend = backend(),
                                      .context = 512,
                                      .prefill_chunk = prefill_chunk,
                                      .share_prefixes = false,
                                      .fusion = fusion}));
  }
};

std::string TestName(const ::testing::TestParamInfo<OnBackend::ParamType>& info) {
  std::string name = std::get<0>(info.param) + "_" + std::get<1>(info.param);
  std::ranges::replace_if(
      name, [](char c) { return c == '-' || c == '.'; }, '_');
  return name;
}

class TinyModel : public OnBackend {};

TEST_P(TinyModel, MatchesTransformersAtEveryPosition) {
  const std::vector<TokenId> tokens = ExpectedTokens(name());
  const std::vector<float> expected = Expected(name(), "logits");
  const size_t columns = expected.size() / tokens.size();
  for (const bool fusion : {true, false}) {
    const std::vector<float> logits = Logits(Load(FixtureModel(name()), fusion), tokens);
    ASSERT_EQ(logits.size(), expected.size());
    const double error = RelativeError(logits, expected);
    RecordProperty(fusion ? "fused_error" : "unfused_error", std::to_string(error));
    EXPECT_LT(error, 1e-2) << "fusion " << fusion;
    // One bad position, such as the first of a page, could hide in the error of the whole.
    for (size_t row = 0; row < tokens.size(); ++row) {
      ASSERT_LT(RelativeError(std::span(logits).subspan(row * columns, columns),
                              std::span(expected).subspan(row * columns, columns)),
                3e-2)
          << "fusion " << fusion << ", position " << row;
    }
  }
}

TEST_P(TinyModel, GivesTheSameBitsInEveryRunAndChunkSize) {
  const std::vector<TokenId> tokens = ExpectedTokens(name());
  for (const bool fusion : {true, false}) {
    const Model model = Load(FixtureModel(name()), fusion);
    const std::vector<float> first = Logits(model, tokens);
    EXPECT_TRUE(SameBits(Logits(model, tokens), first)) << "fusion " << fusion;
    for (const int chunk : {1, 7, 512}) {
      EXPECT_TRUE(SameBits(Logits(Load(FixtureModel(name()), fusion, chunk), tokens), first))
          << "fusion " << fusion << ", chunk " << chunk;
    }
  }
}

TEST_P(TinyModel, FusesByEveryRuleIntoAtMostSixOpsALayer) {
  ASSERT_OK_AND_ASSIGN(const auto device, OpenBackend({.name = backend()}));
  ASSERT_OK_AND_ASSIGN(const Graph graph, GraphOf(FixtureModel(name())));
  const auto supports = [&](const Graph& whole, const Op& op) {
    return device->Supports(whole, op);
  };
  ASSERT_OK_AND_ASSIGN(const FusedGraph fused, Fuse(graph, supports));

  const bool has_biases = std::ranges::any_of(
      graph.ops, [](const Op& op) { return std::holds_alternative<ops::AddBias>(op); });
  ASSERT_EQ(fused.rules.size(), FusionRuleNames().size());
  for (const RuleReport& report : fused.rules) {
    EXPECT_EQ(report.fired > 0, has_biases || report.rule != "product_bias") << report.rule;
  }
  constexpr int kLayers = 2;
  constexpr int kOutsideLayers = 3;  // The embedding, the head and sampling.
  EXPECT_LE(fused.graph.ops.size(), kOutsideLayers + 6 * kLayers);
}

INSTANTIATE_TEST_SUITE_P(, TinyModel,
                         Combine(ValuesIn(BackendNames()), ValuesIn(FixtureModelNames())),
                         TestName);

class RealModel : public OnBackend {};

TEST_P(RealModel, MatchesTransformersOnEnglishText) {
  const char* folder = std::getenv("ISOFUSE_REAL_MODEL");
  if (folder == nullptr) GTEST_SKIP() << "needs SmolLM2-135M-Instruct in $ISOFUSE_REAL_MODEL";
  const std::vector<TokenId> tokens = ExpectedTokens(name());
  const Tokenizer tokenizer = ModelFiles::Open(folder).value().LoadTokenizer().value().value();
  EXPECT_EQ(tokenizer.Encode(ReadBytes(FixtureModel("expected/real.txt"))).value(), tokens);

  const std::vector<float> ids = Expected(name(), "top_ids");
  const std::vector<float> logprobs = Expected(name(), "top_logprobs");
  const size_t top = ids.size() / tokens.size();
  for (const bool fusion : {true, false}) {
    const std::vector<float> logits = Logits(Load(folder, fusion), tokens);
    const size_t columns = logits.size() / tokens.size();
    double divergence = 0;
    double agreements = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto row = std::span(logits).subspan(i * columns, columns);
      divergence += Divergence(std::span(ids).subspan(i * top, top),
                               std::span(logprobs).subspan(i * top, top), row);
      agreements += std::ranges::max_element(row) - row.begin() == ids[i * top] ? 1 : 0;
    }
    EXPECT_LT(divergence / tokens.size(), 1e-3) << "fusion " << fusion;
    EXPECT_GE(agreements / tokens.size(), 0.98) << "fusion " << fusion;
  }
}

INSTANTIATE_TEST_SUITE_P(, RealModel, Combine(ValuesIn(BackendNames()), ::testing::Values("real")),
                         TestName);

}  // namespace
}  // namespace isofuse::testing
