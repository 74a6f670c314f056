// What a model's files say about generating.
#include <nlohmann/json.hpp>

#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

Model OnCpu(const std::filesystem::path& path) {
  return Must(Model::Load(path, {.backend = "cpu", .threads = 1, .context = 64}));
}

Tokens Draw(const Model& model, GenerateOptions options) {
  options.max_tokens = 40;
  options.ignore_end_tokens = true;
  return IdsOf(Complete(model, RandomTokens(20), options).tokens);
}

TEST(ModelSettings, MeanWhatTheyDoInTransformers) {
  const auto fixture = nlohmann::json::parse(ReadBytes(Fixtures() / "generation" / "cases.json"));
  const Scratch folder("llama");
  for (const nlohmann::json& entry : fixture["cases"]) {
    folder.Write("generation_config.json", entry["config"].dump());
    const Model model = OnCpu(folder.path());
    if (entry.contains("tokens")) {
      EXPECT_EQ(IdsOf(Complete(model, fixture["prompt"].get<Tokens>(), {}).tokens),
                entry["tokens"].get<Tokens>())
          << entry["config"];
    } else {
      EXPECT_EQ(Draw(model, {}), Draw(model, {.temperature = entry["temperature"].get<float>(),
                                              .top_k = entry["top_k"].get<int>(),
                                              .ignore_model_settings = true}));
    }
  }
}

// The numbers are those of common_params_sampling in llama.cpp.
TEST(ModelSettings, OfAChatGgufAreLlamaCppsWhereItHasNone) {
  const Scratch folder;
  const std::string file = ReadBytes(FixtureModel("llama-bf16.gguf"));
  GenerateOptions options = {
      .temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05, .ignore_model_settings = true};
  const Model plain = OnCpu(FixtureModel("llama-bf16.gguf"));
  EXPECT_EQ(Draw(plain, {}), Draw(plain, options));

  const Model penalised = OnCpu(
      folder.Write("a.gguf", gguf::WithKey(file, "general.sampling.penalty_repeat", gguf::F32(3))));
  EXPECT_EQ(Draw(penalised, {.repetition_penalty = 1}), Draw(plain, {}));
  options.repetition_penalty = 3;
  EXPECT_EQ(Draw(penalised, {}), Draw(plain, options));
  EXPECT_NE(Draw(penalised, {}), Draw(plain, {}));
}

TEST(ModelSettings, ThatAreNotImplementedAreRefusedByName) {
  const Scratch folder("llama");
  for (const std::string setting : {"num_beams", "typical_p", "forced_eos_token_id"}) {
    folder.Write("generation_config.json", R"({"do_sample": true, ")" + setting + R"(": 2})");
    Session session = SessionWith(OnCpu(folder.path()), RandomTokens(3));
    EXPECT_THAT(Refusal(session.Generate()), HasSubstr(setting));
    EXPECT_TRUE(session.Generate({.ignore_model_settings = true}).ok());
  }
}

}  // namespace
}  // namespace isofuse::testing
