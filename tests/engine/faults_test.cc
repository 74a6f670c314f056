// Models whose numbers go wrong, and hosts whose state is not the usual one.
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <ranges>

#include "models/files/safetensors.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

// A copy of a fixture's folder, whose BF16 weights can be altered.
class Altered : public Scratch {
 public:
  explicit Altered(std::string_view model)
      : Scratch(model), original_(ReadBytes(FixtureModel(model) / "model.safetensors")) {
    EXPECT_EQ(ReadSafetensors(FixtureModel(model) / "model.safetensors", tensors),
              absl::OkStatus());
    bytes_ = original_;
  }

  void Set(const std::string& name, size_t index, float number) {
    const Weight& weight = tensors.at(name);
    const auto* start = reinterpret_cast<const char*>(
        std::ranges::min(tensors | std::views::values, {}, [](const Weight& w) {
          return w.data.data();
        }).data.data());
    uint64_t header = 0;
    std::memcpy(&header, original_.data(), sizeof(header));
    const size_t at =
        sizeof(header) + header + (reinterpret_cast<const char*>(weight.data.data()) - start);
    const auto bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(number) >> 16);
    ASSERT_EQ(weight.format, Format::kBF16);
    std::memcpy(&bytes_[at + index * sizeof(bits)], &bits, sizeof(bits));
  }

  void Multiply(const std::string& name, float factor) {
    for (size_t index = 0; const float number : tensors.at(name).Decode())
      Set(name, index++, number * factor);
  }

  // Writes the changes since the last call.
  std::filesystem::path Save() {
    Write("model.safetensors", std::exchange(bytes_, original_));
    return path();
  }

  Tensors tensors;

 private:
  std::string original_;
  std::string bytes_;
};

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kEndless = std::numeric_limits<float>::infinity();

TEST_P(EngineTest, NanOrInfinityInAnyKindOfWeightIsAnError) {
  const Tokens prompt = RandomTokens(40);
  const bool emulated = Effort(0, 1) == 1;
  for (const char* name : {"qwen3-moe", "gemma2"}) {
    Altered folder(name);
    for (const auto& [tensor, weight] : folder.tensors) {
      const bool later = tensor.find("layers.") != std::string::npos &&
                         tensor.find("layers.0.") == std::string::npos;
      const bool other_expert = tensor.find("experts.") != std::string::npos &&
                                tensor.find("experts.0.") == std::string::npos;
      if (later || other_expert) continue;
      const size_t row = tensor.find("embed_tokens") != std::string::npos ? prompt[3] : 0;
      for (const float number : {kNan, kEndless, -kEndless}) {
        folder.Set(tensor, row * weight.columns + 1, number);
        const Model model = Load(folder.Save(), {.context = 64, .fusion = !(number < 0)});
        EXPECT_THAT(Refusal(SessionWith(model, prompt).Generate(Sampled(2)).Collect()),
                    HasSubstr("not finite"))
            << name << ": " << number << " in " << tensor;
        if (emulated) break;
      }
    }
  }
}

TEST_P(EngineTest, ADamagedDraftCostsAReplyOnlyItsGuesses) {
  Altered folder(kTextModel);
  folder.Set("model.norm.weight", 1, kNan);
  std::string log;
  const Model model = Load(
      kTextModel, {.draft = folder.Save(),
                   .on_log = [&](LogLevel /*level*/, const std::string& line) { log += line; }});
  const Completion reply = Complete(model, RandomTokens(9), Sampled(9));
  EXPECT_EQ(reply.tokens, Complete(Load(kTextModel), RandomTokens(9), Sampled(9)).tokens);
  EXPECT_EQ(reply.speculation.drafted, 0);
  EXPECT_THAT(log, ::testing::ContainsRegex("goes on without guesses: .* not finite"));
}

TEST_P(EngineTest, ValuesBeyondTheCachesRangeAreAnErrorThatNamesIt) {
  Altered folder(kTextModel);
  folder.Multiply("model.layers.0.self_attn.v_proj.weight", 0x1p17f);
  folder.Multiply("model.layers.0.self_attn.o_proj.weight", 0x1p-17f);
  EXPECT_THAT(Refusal(SessionWith(Load(folder.Save()), RandomTokens(9)).Logits()),
              HasSubstr("65504"));
}

TEST_P(EngineTest, AFaultSparesTheOtherSequencesOfItsStep) {
  constexpr TokenId kBad = 7;
  Altered folder("mistral");
  folder.Set("model.embed_tokens.weight",
             size_t{kBad} * folder.tensors.at("model.embed_tokens.weight").columns, kNan);
  Tokens sound = RandomTokens(70);
  std::ranges::replace(sound, kBad, 0);
  Tokens faulty = sound;
  faulty[35] = kBad;
  const GenerateOptions options = {.max_tokens = 5, .temperature = 0};
  const std::vector<Request> requests = {{faulty, options}, {sound, options}, {faulty, options}};
  const auto outcomes = Load(folder.Save()).GenerateBatch(requests);
  EXPECT_THAT(Refusal(outcomes[0]), HasSubstr("at position 35"));
  EXPECT_THAT(Refusal(outcomes[2]), HasSubstr("at position 35"));
  EXPECT_EQ(Must(outcomes[1]).tokens, Complete(Load("mistral"), sound, options).tokens);
}

TEST_P(EngineTest, TheHostsRoundingChangesNoBitAndIsLeftAsItWas) {
  const auto sample = [](const LoadOptions& options) {
    return Complete(Load(kIdModel, options), RandomTokens(40), Sampled(5)).tokens;
  };
  const std::vector<ScoredToken> usual = sample({});
  std::fesetround(FE_TOWARDZERO);
  std::feclearexcept(FE_ALL_EXCEPT);
  const std::vector<ScoredToken> rounded = sample(
      {.threads = 2, .on_progress = [](double /*fraction*/) { std::fesetround(FE_UPWARD); }});
  const int rounding = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(rounding, FE_TOWARDZERO);
  EXPECT_EQ(rounded, usual);
}

TEST(ForkDeathTest, AChildGetsAnErrorAndCanDestroyWhatItInherited) {
  std::optional<Model> model =
      Must(Model::Load(FixtureModel(kIdModel), {.backend = "cpu", .threads = 4}));
  std::optional<Session> session = SessionWith(*model, RandomTokens(40));
  std::optional<Reply> reply = session->Generate(Sampled(50));
  ASSERT_TRUE(reply->Next());
  const auto in_child = [&] {
    std::fputs(Refusal(model->StartSession()).c_str(), stderr);
    reply.reset(), session.reset(), model.reset();
    std::_Exit(0);
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "forked");
  EXPECT_EQ(Must(reply->Collect()).tokens.size(), 50);
}

TEST_P(EngineTest, AProfileOfExpertsCountsThoseThatItRead) {
  const Model model = Load("qwen3-moe", {.context = 64, .cache_tokens = 1024});
  const auto expert_bytes = [&](int sequences) {
    size_t bytes = 0;
    for (const KernelTiming& kernel : Must(model.Profile({.sequences = sequences}))) {
      if (kernel.name.find("expert") != std::string::npos) bytes += kernel.bytes;
    }
    return bytes;
  };
  EXPECT_GT(expert_bytes(16), expert_bytes(1));
  EXPECT_LT(expert_bytes(16), 16 * expert_bytes(1));
}

}  // namespace
}  // namespace isofuse::testing
