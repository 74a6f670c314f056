// LoRA adapters that peft trained, against peft in float32.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "backends/registry/registry.h"
#include "isofuse/isofuse.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/results.h"
#include "tests/support/status_matchers.h"
#include "tests/support/use_backend.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr;
using Json = nlohmann::json;
using Path = std::filesystem::path;

Path FixtureAdapter(const std::string& name) { return FixtureModel("adapters/" + name); }

Result<Model> TryAdapted(const std::string& model, const Path& adapter,
                         LoadOptions options = {.backend = "cpu"}) {
  options.threads = 1;
  options.context = 64;
  options.long_rope = model.starts_with("phi4-mini");
  options.lora = adapter;
  return Model::Load(FixtureModel(model), options);
}

std::vector<float> ByPeft(const std::string& model, const std::string& tensor) {
  return Expected(Path(model).stem().string() + "+lora", tensor);
}

std::vector<float> LogitsOf(const std::string& model, const Path& adapter,
                            const LoadOptions& options) {
  const std::vector<float> tokens = ByPeft(model, "tokens");
  return AllLogits(Must(TryAdapted(model, adapter, options)),
                   std::vector<TokenId>(tokens.begin(), tokens.end()));
}

// Returns the logits.
std::vector<float> ExpectPeftsLogits(const std::string& model, const std::string& adapter,
                                     const LoadOptions& options) {
  std::vector<float> logits = LogitsOf(model, FixtureAdapter(adapter), options);
  const std::vector<float> expected = ByPeft(model, "logits");
  const double error = logits.size() == expected.size() ? RelativeError(logits, expected) : 1;
  EXPECT_LT(error, 1e-2) << model << " with " << adapter << ", fusion " << options.fusion;
  ::testing::Test::RecordProperty(model + "_" + adapter + (options.fusion ? "_fused" : "_unfused"),
                                  std::to_string(error));
  return logits;
}

TEST(Adapters, MatchPeftInEveryFamilyAndPairOfFiles) {
  const std::vector<std::pair<std::vector<std::string>, std::vector<std::string>>> cases = {
      // The converter interleaves Q and K. SmolLM3's GGUF has them joined with V.
      {{"llama", "llama-q4_k_m.gguf"}, {"llama", "llama.gguf"}},
      {{"smollm3", "smollm3-q5_0.gguf"}, {"smollm3", "smollm3.gguf"}},
      {{"mixtral", "mixtral-q4_0.gguf"}, {"mixtral", "mixtral.gguf"}},
      // It regroups value heads, and joins matrices in the model but not in the adapter.
      {{"qwen35", "qwen35-q4_k_m.gguf"}, {"qwen35", "qwen35.gguf"}},
      // Matrices that we split.
      {{"phi4-mini", "phi4-mini-q4_k_m.gguf"}, {"phi4-mini", "phi4-mini.gguf"}},
      {{"lfm2", "lfm2-q4_0.gguf"}, {"lfm2", "lfm2.gguf"}},
      // Updates of the embedding and of the head, which GPT-2 and Gemma tie to it.
      {{"mistral"}, {"mistral", "mistral.gguf"}},
      {{"gpt2", "gpt2-q8_0.gguf"}, {"gpt2"}},
      {{"gemma4-unified"}, {"gemma4-unified"}},
      // modules_to_save.
      {{"gemma2", "gemma2-q8_0.gguf"}, {"gemma2"}},
      {{"phi4", "phi4-q4_0.gguf"}, {"phi4"}},
      // use_rslora, rank_pattern and alpha_pattern.
      {{"qwen2"}, {"qwen2"}},
      {{"gemma4", "gemma4-q8_0.gguf"}, {"gemma4", "gemma4.gguf"}},
      {{"gpt-oss-bf16"}, {"gpt-oss-bf16", "gpt-oss-bf16.gguf"}},
      {{"qwen3-fp8"}, {"qwen3-fp8"}}};
  for (const auto& [models, adapters] : cases) {
    for (const std::string& model : models) {
      EXPECT_GT(RelativeError(LogitsOf(model, {}, {.backend = "cpu"}), ByPeft(model, "logits")),
                0.1)
          << "the adapter hardly changes " << model;
      for (const std::string& adapter : adapters) {
        for (const bool fusion : {true, false})
          ExpectPeftsLogits(model, adapter, {.backend = "cpu", .fusion = fusion});
      }
    }
  }
}

class AdaptersOn : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { UseBackend(GetParam()); }

  // Expects peft's logits, with the same bits in chunks of any size.
  static void Check(const std::string& model, const std::string& adapter) {
    for (const bool fusion : {true, false}) {
      LoadOptions options = {.backend = GetParam(), .fusion = fusion};
      const std::vector<float> logits = ExpectPeftsLogits(model, adapter, options);
      for (const int chunk : {1, 7}) {
        options.prefill_chunk = chunk;
        EXPECT_TRUE(SameBits(LogitsOf(model, FixtureAdapter(adapter), options), logits))
            << "fusion " << fusion << ", chunk " << chunk;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, AdaptersOn, ::testing::ValuesIn(BackendNames()),
                         [](const auto& backend) { return backend.param; });

TEST_P(AdaptersOn, RankFourOverQuantisedWeights) { Check("llama-q4_k_m.gguf", "llama"); }
TEST_P(AdaptersOn, RankThreeInTheEmbeddingAndTheHead) { Check("mistral", "mistral.gguf"); }
TEST_P(AdaptersOn, RankSixteenBesideExperts) { Check("mixtral", "mixtral"); }
TEST_P(AdaptersOn, RankOneInADeltaNet) { Check("qwen35-q4_k_m.gguf", "qwen35"); }

TEST_P(AdaptersOn, AnEncoder) {
  const std::vector<std::string> texts = {"Permission is hereby granted"};
  const auto error = [&](const char* model, const Path& adapter) {
    const Model embedder = Must(
        Model::Load(Fixtures() / "retrieval" / model, {.backend = GetParam(), .lora = adapter}));
    return RelativeError(Must(embedder.Embed(texts)).values, Expected("bert+lora", "vector"));
  };
  EXPECT_GT(error("bert", {}), 0.1);
  EXPECT_LT(error("bert", FixtureAdapter("bert")), 1e-2);
  EXPECT_LT(error("bert.gguf", FixtureAdapter("bert")), 1e-2);
}

// The fixture's adapter for Llama, with other settings or tensors' names.
class AlteredAdapter : public Scratch {
 public:
  explicit AlteredAdapter(const Json& changes, const std::string& name = "",
                          const std::string& renamed = "")
      : Scratch("adapters/llama") {
    Json config = Json::parse(ReadBytes(path() / "adapter_config.json"));
    config.update(changes);
    Write("adapter_config.json", config.dump());
    const std::string weights = ReadBytes(path() / "adapter_model.safetensors");
    Write("adapter_model.safetensors", absl::StrReplaceAll(weights, {{name, renamed}}));
  }

  std::string Refusal() const { return testing::Refusal(TryAdapted("llama", path())); }
};

TEST(Adapters, LeaveTheModelsWeightsAsTheyAre) {
  const LoadOptions options = {.backend = "cpu", .fusion = false};
  const AlteredAdapter silent(Json{{"lora_alpha", 0}});
  EXPECT_EQ(LogitsOf("llama-q4_k_m.gguf", silent.path(), options),
            LogitsOf("llama-q4_k_m.gguf", {}, options));
}

TEST(Adapters, MayBeOfTheModelWithoutItsHead) {
  const AlteredAdapter headless(Json{{"target_modules", "all-linear"}},
                                R"("base_model.model.model.)", R"(      "base_model.model.)");
  EXPECT_EQ(LogitsOf("llama", headless.path(), {.backend = "cpu"}),
            LogitsOf("llama", FixtureAdapter("llama"), {.backend = "cpu"}));
}

TEST(Adapters, FuseEachFactorWithANeighbour) {
  const Inspection inspection =
      Must(Inspect(FixtureModel("llama"), {.backend = "cpu", .lora = FixtureAdapter("llama")}));
  EXPECT_LE(inspection.after.ops, 3 + 2 * 23);
}

TEST(Adapters, OfAnotherModelAreRefusedByName) {
  const auto refusal = [](const std::string& model, const std::string& adapter) {
    return Refusal(TryAdapted(model, FixtureAdapter(adapter)));
  };
  EXPECT_THAT(refusal("mistral-q4_0.gguf", "llama"),
              AllOf(HasSubstr("adapters/llama, made for \"tiny/llama\": "),
                    HasSubstr("\"base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight\" "
                              "is 4 x 96, but this model needs 4 x 64")));
  EXPECT_THAT(refusal("qwen3", "mistral.gguf"), HasSubstr("is for the architecture \"llama\""));
  // Of the same width, but with more layers, and with fewer.
  EXPECT_THAT(refusal("ministral", "smollm3"),
              HasSubstr("layers.3.self_attn.k_proj.lora_A.weight\" is for a matrix that this"));
  const Scratch shallow("adapters/smollm3");
  Json config = Json::parse(ReadBytes(shallow.path() / "adapter_config.json"));
  config["layers_to_transform"] = nullptr;
  shallow.Write("adapter_config.json", config.dump());
  EXPECT_THAT(Refusal(TryAdapted("smollm3-q5_0.gguf", shallow.path())),
              HasSubstr("\"base_model.model.model.layers.1.self_attn.q_proj.lora_A.weight\" is "
                        "missing"));
  EXPECT_THAT(refusal("mistral", "phi4"), HasSubstr("lm_head.weight\" is 96 x 64, but this model"));
}

TEST(Adapters, WithSettingsThatAreNotImplementedAreRefused) {
  for (const char* setting :
       {R"({"use_dora": true})", R"({"lora_bias": true})", R"({"layer_replication": [[0, 2]]})",
        R"({"alora_invocation_tokens": [1]})", R"({"trainable_token_indices": [1]})",
        R"({"target_parameters": ["experts.down_proj"]})", R"({"ensure_weight_tying": true})",
        R"({"init_lora_weights": "pissa"})", R"({"peft_type": "IA3"})", R"({"of_tomorrow": 0})"}) {
    const Json changes = Json::parse(setting);
    const Result<Model> model = TryAdapted("llama", AlteredAdapter(changes).path());
    EXPECT_THAT(Refusal(model), AllOf(HasSubstr(changes.begin().key()), HasSubstr("supported")));
    EXPECT_TRUE(!model && model.error().code() == ErrorCode::kUnsupported) << setting;
  }
  EXPECT_EQ(AlteredAdapter(Json{{"of_tomorrow", nullptr}, {"lora_dropout", 0.5}}).Refusal(),
            "(no error)");
}

TEST(Adapters, WhoseSettingsDoNotSuitTheirTensorsAreRefused) {
  for (const auto& [setting, cause] :
       {std::pair{R"({"r": 8})", "has rank 4, but the configuration says 8"},
        {R"({"rank_pattern": {"1.mlp.up_proj": 2}})", "1.mlp.up_proj.lora_B.weight\" has rank 4"},
        {R"({"alpha_pattern": {"q_proj": 1, "0.self_attn.q_proj": 2}})", "that disagree"},
        {R"({"alpha_pattern": {"(": 1}})", "broken regular expression"},
        {R"({"alpha_pattern": {"q_proj": "1"}})", "is not an object of numbers"},
        {R"({"lora_alpha": "8"})", "is not a number"},
        {R"({"target_modules": ".*attn.*"})", "down_proj.lora_B.weight\" is of a module that"},
        {R"({"exclude_modules": ["v_proj"]})", "v_proj.lora_B.weight\" is of a module that"}}) {
    EXPECT_THAT(AlteredAdapter(Json::parse(setting)).Refusal(), HasSubstr(cause));
  }
}

TEST(Adapters, WithAMissingOrExtraTensorAreRefused) {
  const auto refusal = [](const std::string& name, const std::string& renamed) {
    return AlteredAdapter(Json::object(), name, renamed).Refusal();
  };
  EXPECT_THAT(refusal("1.mlp.up_proj.lora_B", "1.mlp.up_proj.lora_C"),
              HasSubstr("layers.1.mlp.up_proj.lora_B.weight\" is missing"));
  // As with "bias": "all", or a norm among modules_to_save.
  EXPECT_THAT(refusal("up_proj.lora_", "up_proj.bias_"),
              HasSubstr("layers.0.mlp.up_proj.bias_A.weight\" is not supported"));
}

TEST(Adapters, ThatAreOtherFilesAreRefused) {
  const Scratch folder("adapters/llama");
  const auto refusal = [](const Path& path) { return Refusal(TryAdapted("llama", path)); };
  EXPECT_THAT(refusal(FixtureModel("llama")), HasSubstr("is not an adapter"));
  EXPECT_THAT(refusal(FixtureModel("llama-bf16.gguf")), HasSubstr("is not an adapter"));
  EXPECT_THAT(refusal(folder.path() / "adapter_model.safetensors"), HasSubstr("give the folder"));
  EXPECT_THAT(refusal(folder.path() / "absent"), HasSubstr("absent"));
  const std::string bytes = ReadBytes(FixtureAdapter("llama.gguf"));
  EXPECT_THAT(refusal(folder.Write("a", bytes.substr(0, bytes.size() / 2))),
              HasSubstr("is truncated"));
  EXPECT_THAT(refusal(folder.Write("a", gguf::WithKey(bytes, "adapter.alora.invocation_tokens",
                                                      gguf::Array(4, 1) + gguf::Raw(1)))),
              HasSubstr("invocation_tokens\" is not supported"));
  std::filesystem::remove(folder.path() / "adapter_model.safetensors");
  EXPECT_THAT(refusal(folder.path()), HasSubstr("adapter_model.safetensors"));
}

TEST(Adapters, AreKnownToSnapshotsAndTheFingerprint) {
  const Scratch folder;
  const AlteredAdapter copy(Json::object());
  const AlteredAdapter weaker(Json{{"lora_alpha", 11}});
  const std::vector<Model> models = {Must(TryAdapted("llama", FixtureAdapter("llama"))),
                                     Must(TryAdapted("llama", weaker.path())),
                                     Must(TryAdapted("llama", {}))};
  const auto save = [&](const Model& model) {
    Session session = Must(model.StartSession());
    Must(session.Append(std::vector<TokenId>(40, 5)));
    Must(session.Prefill());
    Must(session.Save(folder.path() / "session"));
    return folder.path() / "session";
  };
  for (const Model& writer : models) {
    const Path snapshot = save(writer);
    for (const Model& reader : models) {
      const bool same = &reader == &writer;
      EXPECT_THAT(Refusal(reader.RestoreSession(snapshot)),
                  HasSubstr(same ? "(no error)" : "of another model or adapter"));
      EXPECT_EQ(Must(reader.Fingerprint()) == Must(writer.Fingerprint()), same);
    }
  }
  EXPECT_EQ(Must(Must(TryAdapted("llama", copy.path())).Fingerprint()),
            Must(models[0].Fingerprint()));
}

}  // namespace
}  // namespace isofuse::testing
