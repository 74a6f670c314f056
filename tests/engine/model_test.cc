// Loading, sessions and the same bits under each setting that must not matter.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan_generated.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_P(EngineTest, LogitsDoNotDependOnRunChunkThreadsOrContext) {
  const Tokens tokens = RandomTokens(300);
  for (const char* name : {kTextModel, "qwen3-wide-q4_k_m.gguf"}) {
    const std::vector<float> logits = AllLogits(Load(name), tokens);
    const std::vector<uint32_t> last = Bits(std::span(logits).last(320));
    for (const LoadOptions& options :
         std::vector<LoadOptions>{{.prefill_chunk = 1},
                                  {.threads = 2, .prefill_chunk = 7},
                                  {.threads = 3, .context = 300, .prefill_chunk = 512}}) {
      const Model model = Load(name, options);
      EXPECT_EQ(Bits(Must(SessionWith(model, tokens).Logits())), last) << name;
      EXPECT_TRUE(Bits(AllLogits(model, tokens)) == Bits(logits))
          << name << " in chunks of " << options.prefill_chunk;
    }
  }
}

TEST_P(EngineTest, ACacheForManySequencesTakes256InAStep) {
  EXPECT_EQ(Load(kTextModel).info().step_sequences, 64);
  const Model model = Load(kTextModel, {.context = 32, .cache_tokens = 256 * 32});
  ASSERT_EQ(model.info().step_sequences, 256);
  std::vector<Request> requests(256);
  for (int i = 0; Request & request : requests) {
    request.prompt = {++i};
    request.options = {.max_tokens = 2, .temperature = 1, .top_p = 0.7f, .ignore_end_tokens = true};
    request.options.presence_penalty = static_cast<float>(i % 2);
  }
  const std::vector<Result<Completion>> outcomes = model.GenerateBatch(requests);
  EXPECT_EQ(model.statistics().steps, 2);
  for (const int i : {0, 65, 255}) {
    EXPECT_EQ(Must(outcomes[i]).tokens,
              Complete(model, requests[i].prompt, requests[i].options).tokens);
  }
}

TEST_P(EngineTest, FillsInDefaultsAndFacts) {
  const ModelInfo info = Load(kTextModel).info();
  EXPECT_EQ(info.architecture, "llama");
  EXPECT_EQ(info.device.backend, GetParam());
  EXPECT_EQ(info.context, 1024);
  EXPECT_EQ(info.cache_tokens, 1024);
  EXPECT_THAT(info.end_tokens, ElementsAre(0, 2));
  EXPECT_EQ(info.kv_bytes_per_position, 2 * 2 * 2 * 32 * 2);  // K and V, layers, heads, size, f16.
  // The embedding is tied, so a token reads every weight, and one row each of three tables.
  EXPECT_NEAR(info.weight_bytes_per_token, info.weight_bytes, 1000);

  const ModelInfo small = Load(kTextModel, {.cache_tokens = 100}).info();
  EXPECT_EQ(small.context, 100);
  EXPECT_EQ(small.cache_tokens, 128);
  EXPECT_EQ(small.prefill_chunk, 128);
}

TEST_P(EngineTest, InspectShowsFusionAndShrinksChunksForPlainAttention) {
  LoadOptions options = {.backend = GetParam(), .context = 65536};
  const Inspection fused = Must(Inspect(FixtureModel(kTextModel), options));
  EXPECT_LT(fused.after.ops, fused.before.ops / 2);
  EXPECT_EQ(std::ranges::count(fused.after.text, '\n'), fused.after.ops);
  EXPECT_THAT(fused.after.dot, HasSubstr("digraph"));
  EXPECT_EQ(fused.rules.size(), FusionRules().size());

  const auto* bytes = reinterpret_cast<const uint8_t*>(fused.plan.data());
  flatbuffers::Verifier verifier(bytes, fused.plan.size());
  ASSERT_TRUE(stored::VerifyPlanBuffer(verifier));
  const stored::Plan& plan = *stored::GetPlan(bytes);
  EXPECT_EQ(plan.ops()->size(), fused.after.ops);
  EXPECT_EQ(plan.arena_bytes(), fused.info.working_bytes);
  const stored::PlanOp& embed = *plan.ops()->Get(0);
  EXPECT_EQ(plan.weights()->Get(embed.weights()->Get(0))->rows(), 320);
  EXPECT_EQ(plan.values()->Get(embed.outputs()->Get(0))->bytes(), plan.step_tokens() * 96 * 4);

  options.fusion = false;
  const Inspection plain = Must(Inspect(FixtureModel(kTextModel), options));
  EXPECT_EQ(plain.after.text, fused.before.text);
  EXPECT_LT(plain.info.prefill_chunk, fused.info.prefill_chunk);
  EXPECT_LE(plain.info.working_bytes, 256 << 20);
}

TEST_P(EngineTest, RefusesWhatCannotBeLoaded) {
  EXPECT_THAT(Refusal(TryLoad("absent.gguf")), HasSubstr("absent.gguf"));
  EXPECT_THAT(Refusal(TryLoad(kIdModel, {.context = -1})), HasSubstr("context must be"));
  EXPECT_THAT(Refusal(TryLoad(kIdModel, {.disabled_rules = {"none"}})), HasSubstr("none"));
  EXPECT_THAT(Refusal(TryLoad(kIdModel, {.kv_cache = "q4_0"})), HasSubstr("f16 or q8_0"));
  EXPECT_THAT(Refusal(TryLoad(kIdModel, {.long_rope = true})), HasSubstr("no LongRoPE"));
  EXPECT_THAT(Refusal(TryLoad(kIdModel, {.context = 200, .cache_tokens = 100})),
              AllOf(HasSubstr("200"), HasSubstr("100")));
  const Result<Model> huge = TryLoad("qwen3", {.cache_tokens = 1 << 30});
  EXPECT_THAT(Refusal(huge), ::testing::ContainsRegex("needs [0-9]+ MB .* has [0-9]+ MB"));
  EXPECT_EQ(huge.error().code(), ErrorCode::kOutOfMemory);
}

TEST_P(EngineTest, RefusedTokensLeaveTheSessionAsItWas) {
  const Tokens prompt = RandomTokens(10);
  Session session = SessionWith(Load(kIdModel, {.context = 64}), prompt);
  EXPECT_THAT(Refusal(session.Append(RandomTokens(55))), AllOf(HasSubstr("65"), HasSubstr("64")));
  EXPECT_THAT(Refusal(session.Assign(Tokens{1, 400})), AllOf(HasSubstr("400"), HasSubstr("320")));
  EXPECT_THAT(Refusal(session.Score(Tokens{1, -1})), HasSubstr("-1"));
  EXPECT_THAT(Refusal(session.Rewind(11)), AllOf(HasSubstr("11"), HasSubstr("10")));
  EXPECT_EQ(Copy(session.tokens()), prompt);

  Must(session.Append(session.tokens()));
  EXPECT_EQ(Copy(session.tokens().subspan(10)), prompt);
  Must(session.Rewind(0));
  EXPECT_THAT(Refusal(session.Logits()), HasSubstr("no tokens"));
}

TEST_P(EngineTest, WeightsThatAreNotNumbersGiveAnError) {
  const Scratch folder(kTextModel);
  std::string weights = ReadBytes(folder.path() / "model.safetensors");
  std::fill(weights.end() - 64, weights.end(), '\xff');  // In the last norm's gain.
  folder.Write("model.safetensors", weights);
  Session session = SessionWith(Load(folder.path()), RandomTokens(3));
  EXPECT_THAT(Refusal(session.Generate(Sampled(5)).Collect()), HasSubstr("not finite"));
  EXPECT_THAT(Refusal(session.Score(Tokens{1}, {.top_logprobs = 2})), HasSubstr("not finite"));
}

TEST_P(EngineTest, ScoresAreTheLogSoftmaxOfTheLogits) {
  const Model model = Load(kIdModel);
  const Tokens tokens = RandomTokens(70);
  const std::vector<float> logits = AllLogits(model, tokens);
  const auto scores = Must(Must(model.StartSession()).Score(tokens, {.top_logprobs = 3}));
  ASSERT_EQ(IdsOf(scores), Copy(std::span(tokens).subspan(1)));
  for (size_t i = 0; i < scores.size(); ++i) {
    const std::span<const float> row = std::span(logits).subspan(i * 320, 320);
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit);
    EXPECT_NEAR(scores[i].logprob, row[scores[i].id] - std::log(sum), 1e-4);

    Tokens ranked(row.size());
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::stable_sort(ranked, {}, [&](TokenId id) { return -row[id]; });
    ASSERT_EQ(scores[i].top.size(), 3);
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_EQ(scores[i].top[rank].id, ranked[rank]);
      EXPECT_NEAR(scores[i].top[rank].logprob, row[ranked[rank]] - std::log(sum), 1e-4);
    }
  }
}

TEST_P(EngineTest, SessionsShareTheCacheOfACommonPrefix) {
  const Tokens prompt = RandomTokens(100);
  for (const bool share : {true, false}) {
    const Model model = Load(kIdModel, {.share_prefixes = share});
    Session first = Must(model.StartSession({.cache_scope = "ours"}));
    Session second = Must(model.StartSession({.cache_scope = "ours"}));
    Must(first.Append(prompt));
    Must(second.Append(prompt));
    const std::vector<float> cold = Must(first.Logits());
    Must(first.Rewind(0));
    EXPECT_EQ(Bits(Must(second.Logits())), Bits(cold));
    EXPECT_EQ(model.statistics().computed_tokens, share ? 104 : 200);

    Session fork = Must(second.Fork());
    EXPECT_EQ(Bits(Must(fork.Logits())), Bits(cold));
    EXPECT_EQ(model.statistics().computed_tokens, share ? 108 : 204);
    EXPECT_EQ(model.statistics().cache_tokens_in_use, 96 + 2 * 32);
  }
}

TEST_P(EngineTest, ProfilingDisturbsNoSession) {
  const Model model = Load(kIdModel, {.context = 128});
  const Tokens prompt = RandomTokens(70);
  const Completion expected = Complete(model, prompt, Sampled(20));
  Reply reply = SessionWith(model, prompt).Generate(Sampled(20));
  ASSERT_TRUE(reply.Next());

  size_t bytes = 0;
  for (const KernelTiming& kernel : Must(model.Profile({.sequences = 2, .depth = 40}))) {
    bytes += kernel.bytes;
  }
  EXPECT_GT(bytes, model.info().weight_bytes_per_token * 0.9);
  EXPECT_THAT(Refusal(model.Profile({.sequences = 3, .depth = 40})), HasSubstr("cache holds 128"));
  EXPECT_EQ(Must(reply.Collect()).tokens, expected.tokens);
}

}  // namespace
}  // namespace isofuse::testing
