// Draft models, and how many guesses are made. schedules_test.cc has them in company.
#include <algorithm>

#include "engine/scheduler/guess_policy.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

LoadOptions DraftedBy(const std::filesystem::path& draft, LoadOptions options = {}) {
  options.draft = Fixtures() / "models" / draft;
  return options;
}

TEST_P(EngineTest, ADraftThatIsTheModelItselfIsAlwaysRightEvenWhenSampling) {
  const Tokens prompt = RandomTokens(50);
  // The chunk is so small that the draft takes several rounds to read the prompt.
  for (const char* name : {kTextModel, "gemma3", "qwen35"}) {
    const Model model = Load(name, DraftedBy(name, {.context = 256, .prefill_chunk = 8}));
    GenerateOptions options = Sampled(Effort(120, 70));
    options.top_k = 40;
    const Completion guessed = Complete(model, prompt, options);
    EXPECT_EQ(guessed.tokens, Complete(Load(name), prompt, options).tokens) << name;
    const Speculation& counts = guessed.speculation;
    EXPECT_GT(counts.drafted, 15) << name;
    EXPECT_EQ(counts.accepted, counts.drafted) << name;
    EXPECT_EQ(counts.drafted, model.statistics().drafted_tokens);
    EXPECT_GT(counts.round_seconds(), 0);
  }
}

TEST_P(EngineTest, ADraftChangesNoReplyWithPenaltiesSchemasOrStopTexts) {
  const Model plain = Load(kTextModel);
  const Model drafted = Load(kTextModel, DraftedBy(kTextModel));
  const Tokens prompt = RandomTokens(10);
  std::vector<GenerateOptions> cases(3, Sampled(30));
  cases[0].repetition_penalty = 1.5;
  cases[0].top_logprobs = 2;
  cases[1].json_schema = R"({"type": "array", "items": {"type": "string"}, "minItems": 2})";
  cases[1].ignore_end_tokens = false;
  const std::string text = Complete(plain, prompt, Sampled(30)).text;
  cases[2].stop = {text.substr(text.find_first_of("etaoinsr", text.size() / 2), 1)};
  for (const GenerateOptions& options : cases) {
    const Completion expected = Complete(plain, prompt, options);
    Session session = SessionWith(drafted, prompt);
    const Completion guessed = Must(session.Generate(options).Collect());
    EXPECT_EQ(guessed.tokens, expected.tokens);
    EXPECT_EQ(guessed.text, expected.text);
    EXPECT_EQ(session.tokens().size(), prompt.size() + expected.tokens.size());
    EXPECT_GT(guessed.speculation.drafted, 0);
  }
}

TEST_P(EngineTest, SnapshotsPassBetweenModelsWithAndWithoutADraft) {
  const Model plain = Load(kTextModel);
  const Model drafted = Load(kTextModel, DraftedBy(kTextModel));
  EXPECT_EQ(Must(plain.Fingerprint()), Must(drafted.Fingerprint()));
  const ScratchFolder folder;
  Session session = SessionWith(drafted, RandomTokens(40));
  Must(session.Generate(Sampled(30)).Collect());
  Must(session.Save(folder.path() / "session"));
  const auto go_on = [&](const Model& model) {
    return Must(
        Must(model.RestoreSession(folder.path() / "session")).Generate(Sampled(9)).Collect());
  };
  const Completion guessed = go_on(drafted);
  EXPECT_EQ(guessed.tokens, go_on(plain).tokens);
  EXPECT_GT(guessed.speculation.accepted, 0);
}

TEST_P(EngineTest, ABadDraftIsSoonLeftAloneAndAFullBatchNeverAsksIt) {
  const Model model = Load(kIdModel, DraftedBy("qwen3", {.cache_tokens = 4096}));
  GenerateOptions options = Sampled(Effort(400, 200));
  options.logit_bias = {{300, 100}};  // Which the draft does not expect.
  const Speculation alone = Complete(model, RandomTokens(5), options).speculation;
  EXPECT_GT(alone.rounds, 0);
  EXPECT_LT(alone.rounds, *options.max_tokens / 8);

  const std::vector<Request> requests(64, {RandomTokens(2), Sampled(4)});
  for (const Result<Completion>& outcome : model.GenerateBatch(requests)) {
    EXPECT_EQ(Must(outcome).speculation.drafted, 0);
  }
}

// The draft would be ready at once with the pages of the first prompt, but has to read them again.
TEST_P(EngineTest, ADraftSharesItsCacheOnlyWithinAScope) {
  const Model model = Load(kTextModel, DraftedBy(kTextModel, {.prefill_chunk = 8}));
  const auto drafted_in = [&](const char* scope) {
    Session session = Must(model.StartSession({.cache_scope = scope}));
    Must(session.Append(RandomTokens(130)));
    return Must(session.Generate(Sampled(5)).Collect()).speculation.drafted;
  };
  EXPECT_EQ(drafted_in("ours"), 0);
  EXPECT_GT(drafted_in("ours"), 0);
  EXPECT_EQ(drafted_in("theirs"), 0);
}

TEST_P(EngineTest, ADraftThatDoesNotSuitIsRefusedByName) {
  const auto refusal = [](const std::filesystem::path& draft, const char* model = kTextModel) {
    return Refusal(TryLoad(model, DraftedBy(draft)));
  };
  EXPECT_THAT(refusal("gemma2"),
              AllOf(HasSubstr("the draft "), HasSubstr("gemma2"),
                    HasSubstr("vocabulary: 96 tokens, where the model has 320")));
  const Scratch respelled(kTextModel);
  std::string tokenizer = ReadBytes(respelled.path() / "tokenizer.json");
  for (size_t at = 0; (at = tokenizer.find("im_start", at)) != std::string::npos;) {
    tokenizer.replace(at, 2, "IM");
  }
  respelled.Write("tokenizer.json", tokenizer);
  EXPECT_THAT(refusal(respelled.path()), HasSubstr("its token 1 is \"<|IM_start|>\""));
  EXPECT_THAT(refusal("absent"), AllOf(HasSubstr("the draft "), HasSubstr("absent")));
  EXPECT_THAT(refusal("whisper"), HasSubstr("is a speech model"));
  EXPECT_THAT(refusal("../retrieval/qwen3-embedder"), HasSubstr("does not generate"));
  EXPECT_THAT(refusal(kTextModel, "../retrieval/qwen3-embedder"), HasSubstr("takes a draft"));
}

TEST_P(EngineTest, ADraftCountsTowardsTheEstimateAndTheBudget) {
  const auto bytes = [](const LoadOptions& options) {
    return Must(Model::Estimate(FixtureModel(kTextModel), options)).total_bytes();
  };
  const size_t alone = bytes({.backend = GetParam(), .draft = "off"});
  EXPECT_EQ(bytes(DraftedBy(kTextModel, {.backend = GetParam()})), 2 * alone);
  EXPECT_THAT(Refusal(TryLoad(kTextModel, DraftedBy(kTextModel, {.memory_budget = alone}))),
              HasSubstr("with its draft"));
}

TEST(GuessPolicyTest, GuessesLessWithFailureCompanyAndRecurrentState) {
  Plan plan{.limits = {.tokens = 512, .outputs = 256}};
  constexpr GuessCosts kCosts = {.row = 0.1, .guess = 0.2};
  const GuessPolicy policy(plan, kCosts);
  Odds good;
  for (int round = 0; round < 10; ++round) good.Observe(8, 8);
  EXPECT_EQ(policy.Count(good, 1, 8), 8);
  EXPECT_EQ(policy.Count(good, 16, 8), 3);
  EXPECT_EQ(policy.Count(good, 33, 8), 0);

  Odds odds;
  EXPECT_LT(policy.Count(odds, 8, 8), policy.Count(odds, 1, 8));
  plan.groups = {{.kind = StateGroup::Kind::kCheckpointed}};
  EXPECT_LT(GuessPolicy(plan, kCosts).Count(odds, 4, 8), policy.Count(odds, 4, 8));

  // Guesses that always fail become rare, but never end for good.
  std::vector<int> counts;
  for (int token = 0; token < 2000; ++token) {
    odds.Observe(counts.emplace_back(policy.Count(odds, 1, 8)), 0);
  }
  EXPECT_GT(std::ranges::count(counts, 0), 1900);
  EXPECT_EQ(*std::max_element(counts.end() - 200, counts.end()), 1);
}

TEST(GuessPolicyTest, EvenCheapGuessesThatAlwaysFailCostLittle) {
  constexpr GuessCosts kCosts = {.row = 0.02, .guess = 0.1};
  const GuessPolicy policy({.limits = {.tokens = 512, .outputs = 64}}, kCosts);
  Odds odds;
  int guesses = 0;
  for (int token = 1; token <= 2000; ++token) {
    const int count = policy.Count(odds, 1, 3);
    odds.Observe(count, 0);
    guesses += count;
    if (token < 128) continue;
    ASSERT_LT(guesses * (kCosts.row + kCosts.guess), 0.015 * token);
  }

  // The session's next reply makes one guess, and only if that is right any more.
  Odds next = odds.ForNextReply();
  EXPECT_EQ(policy.Count(next, 1, 3), 1);
  next.Observe(1, 0);
  EXPECT_EQ(policy.Count(next, 1, 3), 0);
  next = odds.ForNextReply();
  next.Observe(1, 1);
  EXPECT_EQ(policy.Count(next, 1, 3), 3);
}

}  // namespace
}  // namespace isofuse::testing
