// Whole models on every back end, against transformers in float32.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <tuple>

#include "backends/registry/registry.h"
#include "engine/load/blueprint.h"
#include "isofuse/isofuse.h"
#include "models/model_files.h"
#include "tests/models/fixtures.h"
#include "tests/support/results.h"
#include "tests/support/status_matchers.h"
#include "tests/support/use_backend.h"

namespace isofuse::testing {
namespace {

using ::testing::Combine, ::testing::ValuesIn;

std::vector<TokenId> ExpectedTokens(std::string_view name) {
  const std::vector<float> tokens = Expected(name, "tokens");
  return {tokens.begin(), tokens.end()};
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
  void SetUp() override { UseBackend(backend()); }

  static const std::string& backend() { return std::get<0>(GetParam()); }
  static const std::string& name() { return std::get<1>(GetParam()); }

  static Model Load(const std::filesystem::path& path, bool fusion, int prefill_chunk = 512,
                    const char* kv_cache = "f16") {
    // With shared prefixes, a second run would not compute anything.
    return Must(Model::Load(path, {.backend = backend(),
                                   .context = 512,
                                   .prefill_chunk = prefill_chunk,
                                   .share_prefixes = false,
                                   .fusion = fusion,
                                   .kv_cache = kv_cache,
                                   .long_rope = long_rope()}));
  }

  static bool long_rope() {
    return (name().starts_with("phi3") && name() != "phi3+short") ||
           name().starts_with("phi4-mini");
  }
};

std::string TestName(const ::testing::TestParamInfo<OnBackend::ParamType>& info) {
  std::string name = std::get<0>(info.param) + "_" + std::get<1>(info.param);
  std::ranges::replace_if(
      name, [](char c) { return c == '-' || c == '.' || c == '+'; }, '_');
  return name;
}

class TinyModel : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    if (name().find('+') != std::string::npos) variant_.emplace(name());
    ASSERT_OK_AND_ASSIGN(graph_, GraphOf(path(), 96, {.long_rope = long_rope()}));
  }

  std::filesystem::path path() const { return variant_ ? variant_->path() : FixtureModel(name()); }

  std::optional<Scratch> variant_;
  Graph graph_;
};

TEST_P(TinyModel, MatchesTransformersAtEveryPosition) {
  const std::vector<TokenId> tokens = ExpectedTokens(name());
  const std::vector<float> expected = Expected(name(), "logits");
  const size_t columns = expected.size() / tokens.size();
  for (const bool fusion : {true, false}) {
    const std::vector<float> logits = AllLogits(Load(path(), fusion), tokens);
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
    const Model model = Load(path(), fusion);
    const std::vector<float> first = AllLogits(model, tokens);
    EXPECT_TRUE(SameBits(AllLogits(model, tokens), first)) << "fusion " << fusion;
    for (const int chunk : {1, 7, 512}) {
      EXPECT_TRUE(SameBits(AllLogits(Load(path(), fusion, chunk), tokens), first))
          << "fusion " << fusion << ", chunk " << chunk;
    }
  }
}

// What fusion makes of a family.
struct Fusion {
  std::vector<std::string> rules;  // Besides those for attention and biases.
  int ops_a_layer;
  int other_ops;
};

// For the families whose layers differ, with the ops of the whole fixture.
std::optional<Fusion> FusionOfMixedLayers(const std::string& model) {
  const auto with = [](std::vector<std::string> rules, int ops) {
    rules.insert(rules.end(), {"gated_product", "add_rms_norm", "norm_product"});
    return Fusion{rules, 0, ops};
  };
  if (model.starts_with("lfm2")) return with({"product_residual", "shared_input"}, 22);
  if (model.starts_with("gpt-oss")) return with({"product_residual", "mix_experts"}, 17);
  if (model.starts_with("gemma4-moe")) return with({"add_scale", "norm_add", "mix_experts"}, 32);
  if (model.starts_with("gemma4-unified")) return with({"add_scale", "norm_add"}, 20);
  if (model.starts_with("gemma4")) return with({"add_scale", "norm_add", "product_activation"}, 72);
  if (!model.starts_with("qwen35")) return std::nullopt;
  std::vector<std::string> rules = {"product_residual", "product_activation", "shared_input",
                                    "norm_multiply"};
  if (!model.starts_with("qwen35-moe")) return with(rules, 33);
  rules.emplace_back("mix_experts");
  return with(rules, 29);
}

Fusion FusionOf(const std::string& model) {
  if (const std::optional<Fusion> fusion = FusionOfMixedLayers(model)) return *fusion;
  if (model.starts_with("gpt2"))
    return {{"product_activation", "product_residual", "add_layer_norm"}, 7, 6};
  if (model.starts_with("gemma"))
    return {{"gated_product", "add_rms_norm", "norm_add", "norm_product"}, 7, 6};
  Fusion fusion = {{"gated_product", "product_residual", "add_rms_norm", "norm_product"}, 5, 3};
  if (model.starts_with("qwen3-moe") || model.starts_with("mixtral")) {
    fusion.rules.emplace_back("mix_experts");
    fusion.ops_a_layer = 7;
  }
  // A gate in another format than its partner's is a product of its own.
  if (model == "llama-formats-all.gguf" || model == "llama-biased-mixed.gguf") ++fusion.ops_a_layer;
  return fusion;
}

template <typename T>
int CountOf(const Graph& graph) {
  return std::ranges::count_if(graph.ops,
                               [](const Op& op) { return std::holds_alternative<T>(op); });
}

TEST_P(TinyModel, FusesByEveryRuleOfItsFamily) {
  ASSERT_OK_AND_ASSIGN(const auto device, OpenBackend({.name = backend()}));
  ASSERT_OK_AND_ASSIGN(const FusedGraph fused, FuseOn(*device, graph_, true, {}));

  Fusion expected = FusionOf(name());
  expected.rules.emplace_back("attention");
  if (name().starts_with("ministral3") && backend() == "vulkan") {
    expected.ops_a_layer += 7;  // Its queries and keys have tables of their own.
    expected.rules.emplace_back("shared_input");
  } else {
    expected.rules.emplace_back("qkv_rope_cache");
  }
  if (CountOf<ops::AddBias>(graph_) > 0) expected.rules.emplace_back("product_bias");
  std::vector<std::string> fired;
  for (const RuleReport& report : fused.rules) {
    if (report.fired > 0) fired.push_back(report.rule);
  }
  EXPECT_THAT(fired, ::testing::UnorderedElementsAreArray(expected.rules));
  EXPECT_LE(fused.graph.ops.size(),
            expected.other_ops + expected.ops_a_layer * CountOf<ops::Softmax>(graph_));
}

INSTANTIATE_TEST_SUITE_P(, TinyModel,
                         Combine(ValuesIn(BackendNames()), ValuesIn(FixtureModelNames())),
                         TestName);

class QuantisedCache : public OnBackend {};

TEST_P(QuantisedCache, IsSmallerCloseToTransformersAndRepeatable) {
  const std::filesystem::path path = FixtureModel(name());
  const std::vector<TokenId> tokens = ExpectedTokens(name());
  for (const bool fusion : {true, false}) {
    const Model model = Load(path, fusion, 512, "q8_0");
    EXPECT_EQ(model.info().kv_bytes_per_position * 64,
              Load(path, fusion).info().kv_bytes_per_position * 34);
    const std::vector<float> logits = AllLogits(model, tokens);
    const double error = RelativeError(logits, Expected(name(), "logits"));
    RecordProperty(fusion ? "fused_error" : "unfused_error", std::to_string(error));
    EXPECT_LT(error, 3e-2) << "fusion " << fusion;
    for (const int chunk : {1, 7}) {
      EXPECT_TRUE(SameBits(AllLogits(Load(path, fusion, chunk, "q8_0"), tokens), logits))
          << "fusion " << fusion << ", chunk " << chunk;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantisedCache,
                         Combine(ValuesIn(BackendNames()), ::testing::Values("llama", "qwen3")),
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
    const std::vector<float> logits = AllLogits(Load(folder, fusion), tokens);
    const size_t columns = logits.size() / tokens.size();
    double divergence = 0;
    double agreements = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto row = std::span(logits).subspan(i * columns, columns);
      divergence += Divergence(std::span(ids).subspan(i * top, top),
                               std::span(logprobs).subspan(i * top, top), row);
      agreements += std::ranges::max_element(row) - row.begin() == ids[i * top] ? 1 : 0;
    }
    EXPECT_LT(divergence / tokens.size(), backend() == "cpu" ? 1e-5 : 1e-3) << "fusion " << fusion;
    EXPECT_GE(agreements / tokens.size(), 0.98) << "fusion " << fusion;
  }
}

INSTANTIATE_TEST_SUITE_P(, RealModel, Combine(ValuesIn(BackendNames()), ::testing::Values("real")),
                         TestName);

}  // namespace
}  // namespace isofuse::testing
