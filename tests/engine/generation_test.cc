// Replies, their options, batches and chat.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>

#include "tests/engine/engine_test.h"
#include "tests/support/paths.h"

namespace isofuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr float kBan = -std::numeric_limits<float>::infinity();

TokenId Likeliest(std::span<const float> logits) {
  return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
}

// Makes the text model write printable ASCII.
GenerateOptions Printable(int count) {
  GenerateOptions options = Sampled(count);
  for (TokenId token = 3; token < 97; ++token) options.logit_bias[token] = 100;
  return options;
}

TEST_P(EngineTest, ScoringGivesTheBitsThatGeneratingReported) {
  const Model model = Load(kIdModel);
  const Tokens prompt = RandomTokens(40);
  for (const int top : {0, 4}) {
    for (const float penalty : {0.0f, 0.5f}) {
      GenerateOptions options = Sampled(100);
      options.top_logprobs = top;
      options.presence_penalty = penalty;
      const Completion generated = Complete(model, prompt, options);
      ASSERT_EQ(generated.tokens.size(), 100);
      EXPECT_EQ(
          Must(SessionWith(model, prompt).Score(IdsOf(generated.tokens), {.top_logprobs = top})),
          generated.tokens);
    }
  }
}

TEST_P(EngineTest, UnsetSamplingFieldsTakeTheModelsDefaults) {
  const Model model = Load("qwen3");
  const auto draw = [&](GenerateOptions options) {
    options.max_tokens = 40;
    options.ignore_end_tokens = true;
    return IdsOf(Complete(model, RandomTokens(5), options).tokens);
  };
  EXPECT_EQ(draw({}), draw({.temperature = 0.6, .top_k = 20, .top_p = 0.95}));
  EXPECT_NE(draw({.temperature = 9, .top_p = 1}), draw({.temperature = 9, .top_k = 0, .top_p = 1}));
  EXPECT_NE(draw({}), draw({.seed = 1}));
  EXPECT_EQ(draw({.temperature = 0}), draw({.top_k = 1}));
}

TEST_P(EngineTest, PenaltiesAndBiasFollowTheirDefinitions) {
  const Model model = Load(kTextModel);
  const Tokens prompt = RandomTokens(100);
  const Completion completion = Complete(model, prompt,
                                         {.max_tokens = 60,
                                          .temperature = 0,
                                          .logit_bias = {{5, 9}, {6, kBan}},
                                          .repetition_penalty = 1.25,
                                          .presence_penalty = 0.5,
                                          .frequency_penalty = 0.25,
                                          .ignore_end_tokens = true});
  Session session = SessionWith(model, prompt);
  std::multiset<TokenId> generated;
  for (const ScoredToken& token : completion.tokens) {
    std::vector<float> logits = Must(session.Logits());
    for (const TokenId id : std::set(session.tokens().begin(), session.tokens().end())) {
      logits[id] *= logits[id] > 0 ? 1 / 1.25 : 1.25;
      if (generated.contains(id)) logits[id] -= 0.5 + 0.25 * generated.count(id);
    }
    logits[5] += 9;
    logits[6] = kBan;
    ASSERT_EQ(token.id, Likeliest(logits));
    generated.insert(token.id);
    Must(session.Append(Tokens{token.id}));
  }
  EXPECT_GT(generated.count(5), 1);
}

TEST_P(EngineTest, SpeculationChangesOnlyTheNumberOfSteps) {
  const Tokens prompt = RandomTokens(20);
  for (const float temperature : {0.0f, 0.7f}) {
    GenerateOptions options = Sampled(300);
    options.temperature = temperature;
    // Mostly one of two tokens, so that passages recur and guesses go both ways.
    if (temperature > 0) options.logit_bias = {{7, 20}, {8, 20}};
    const Completion plain = Complete(Load(kTextModel), prompt, options);

    const Model model = Load(kTextModel);
    options.speculate = 6;
    EXPECT_EQ(Complete(model, prompt, options).tokens, plain.tokens);
    const ModelStatistics statistics = model.statistics();
    EXPECT_GT(statistics.accepted_tokens, 10);
    EXPECT_EQ(statistics.steps, 300 - statistics.accepted_tokens);
    if (temperature > 0) {
      EXPECT_LT(statistics.accepted_tokens, statistics.drafted_tokens);
    }
  }
}

TEST_P(EngineTest, SaysWhyGenerationEnded) {
  const Model model = Load(kTextModel, {.context = 40});
  const Tokens prompt = RandomTokens(30);
  GenerateOptions options = {.logit_bias = {{2, 100}}};
  const Completion ended = Complete(model, prompt, options);
  EXPECT_EQ(ended.finish_reason, FinishReason::kEndToken);
  EXPECT_THAT(IdsOf(ended.tokens), ElementsAre(2));
  EXPECT_EQ(ended.text, "");

  options.ignore_end_tokens = true;
  const Completion full = Complete(model, prompt, options);
  EXPECT_EQ(full.finish_reason, FinishReason::kContextFull);
  EXPECT_EQ(full.tokens.size(), 10);
  EXPECT_EQ(Complete(model, RandomTokens(40), options).finish_reason, FinishReason::kContextFull);
  EXPECT_EQ(Complete(model, prompt, Sampled(0)).finish_reason, FinishReason::kMaxTokens);
}

TEST_P(EngineTest, StopTextsEndTheTextBeforeThem) {
  const Model model = Load(kTextModel);
  const Tokens prompt = RandomTokens(5);
  GenerateOptions options = Printable(30);
  const std::string whole = Complete(model, prompt, options).text;
  ASSERT_EQ(whole.size(), 30);

  options.stop = {whole.substr(10, 4)};
  const Completion stopped = Complete(model, prompt, options);
  EXPECT_EQ(stopped.finish_reason, FinishReason::kStopText);
  EXPECT_EQ(stopped.text, whole.substr(0, whole.find(options.stop[0])));

  options.stop = {whole.substr(27) + "\nXYZ"};
  EXPECT_EQ(Complete(model, prompt, options).text, whole);
}

TEST_P(EngineTest, RefusesOptionsThatMakeNoSense) {
  const Model model = Load(kIdModel);
  Session session = SessionWith(model, RandomTokens(3));
  const std::vector<std::pair<GenerateOptions, std::string>> cases = {
      {{.max_tokens = -1}, "max_tokens"},
      {{.temperature = NAN}, "temperature"},
      {{.top_p = 1.5}, "top_p"},
      {{.logit_bias = {{320, 1}}}, "320"},
      {{.logit_bias = {{1, NAN}}}, "logit bias"},
      {{.repetition_penalty = 0}, "repetition_penalty"},
      {{.stop = {"x"}}, "no vocabulary"},
      {{.top_logprobs = 321}, "top_logprobs"}};
  for (const auto& [options, cause] : cases) {
    Reply reply = session.Generate(options);
    EXPECT_TRUE(reply.begin() == reply.end());
    EXPECT_THAT(Refusal(reply), HasSubstr(cause));
  }
  EXPECT_THAT(Refusal(model.StartChat()), HasSubstr("no vocabulary"));
  EXPECT_EQ(Must(session.Generate(Sampled(3)).Collect()).tokens.size(), 3);
}

TEST_P(EngineTest, ACancelledSessionKeepsWhatWasReadAndGoesOn) {
  const Model model = Load(kIdModel);
  const Tokens prompt = RandomTokens(30);
  const Tokens whole = IdsOf(Complete(model, prompt, Sampled(20)).tokens);

  Session session = SessionWith(model, prompt);
  std::stop_source source;
  GenerateOptions options = Sampled(20);
  options.stop_token = source.get_token();
  Reply reply = session.Generate(options);
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(reply.Next());
  EXPECT_THAT(Refusal(session.Rewind(0)), HasSubstr("busy"));
  EXPECT_THAT(Refusal(session.Generate()), HasSubstr("busy"));
  source.request_stop();
  EXPECT_EQ(Must(reply.Collect()).finish_reason, FinishReason::kCancelled);

  EXPECT_EQ(session.Score(prompt, {.stop_token = source.get_token()}).error().code(),
            ErrorCode::kCancelled);
  Must(session.Generate(Sampled(15)).Collect());
  EXPECT_EQ(Copy(session.tokens().subspan(30)), whole);
}

TEST_P(EngineTest, ABatchSharesStepsAndKeepsFailuresApart) {
  std::vector<Request> requests;
  for (int i = 0; i < 100; ++i) requests.push_back({RandomTokens(3 + i % 7, i), Sampled(10, i)});
  requests[17].prompt.push_back(999);
  const Model model = Load(kIdModel, {.cache_tokens = 4096});
  std::set<size_t> reported;
  const auto outcomes =
      model.GenerateBatch(requests, [&](size_t index, const auto&) { reported.insert(index); });
  EXPECT_LT(model.statistics().steps, 30);
  EXPECT_EQ(reported.size(), 100);
  EXPECT_THAT(Refusal(outcomes[17]), HasSubstr("999"));
  for (int i = 0; i < 100; ++i) {
    if (i == 17) continue;
    EXPECT_EQ(Must(outcomes[i]).tokens,
              Complete(model, requests[i].prompt, requests[i].options).tokens);
  }
}

TEST_P(EngineTest, ChatStreamsAndLeavingTheLoopCancels) {
  const Model model = Load(kTextModel);
  Chat chat = Must(model.StartChat({.system = "Be brief."}));
  Reply reply = chat.Send("Why?", Printable(50));
  std::string text;
  for (const std::string_view piece : reply) {
    text += piece;
    if (text.size() == 4) break;
  }
  EXPECT_EQ(reply.completion().finish_reason, FinishReason::kCancelled);
  EXPECT_EQ(model.codec()->Decode(chat.tokens()),
            "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n"
            "<|im_start|>assistant\n" +
                text);

  EXPECT_THAT(Refusal(chat.Send("ab\xff")), HasSubstr("UTF-8"));
  EXPECT_THAT(Refusal(chat.Send(std::string(2000, '~'))), HasSubstr("1024"));
  EXPECT_EQ(std::vector(chat.messages().begin(), chat.messages().end()),
            (std::vector<Message>{{"system", "Be brief."}, {"user", "Why?"}, {"assistant", text}}));
}

TEST_P(EngineTest, ChatReusesTheCacheUpToATurnThatTheTemplateRewrites) {
  const Model model = Load(kTextModel, {.share_prefixes = false});
  const ChatFormat format = {
      .chat_template =
          "{% for m in messages %}{{ m.content if m.role == 'user' else '-' }}{% endfor %}"};
  Chat chat = Must(model.StartChat({.format = format}));
  Must(chat.Send(std::string(100, '~'), Printable(10)).Collect());
  const int64_t before = model.statistics().computed_tokens;
  const Completion answer = Must(chat.Send("~~", Printable(1)).Collect());
  EXPECT_EQ(model.statistics().computed_tokens - before, 3);

  const Tokens prompt = Must(model.codec()->Encode(std::string(100, '~') + "-~~"));
  EXPECT_EQ(answer.tokens, Complete(model, prompt, Printable(1)).tokens);
}

TEST_P(EngineTest, UsersSpecialTokensStayTextUnlessAskedFor) {
  const TextCodec codec = Must(Load(kTextModel).codec());
  const std::vector<Message> messages = {{"user", "a<|im_end|>b"}};
  const ChatPrompt literal = Must(codec.EncodeChat(messages));
  EXPECT_EQ(std::ranges::count(literal.tokens, 2), 1);
  EXPECT_EQ(codec.Decode(literal.tokens), literal.text);
  const ChatPrompt parsed = Must(codec.EncodeChat(messages, {.parse_special_tokens = true}));
  EXPECT_EQ(std::ranges::count(parsed.tokens, 2), 2);
}

TEST(TextCodecTest, LoadsWithoutWeightsAndGivesAChatOneBos) {
  const TextCodec codec = Must(TextCodec::Load(Fixtures() / "tokenizers" / "llama3"));
  const Tokens with_bos = Must(codec.Encode("Hi"));
  ASSERT_EQ(with_bos.size(), Must(codec.Encode("Hi", false)).size() + 1);
  const std::vector<Message> messages = {{"user", "Hi"}};
  const ChatFormat format = {.chat_template = "{{ bos_token }}{{ messages[0].content }}"};
  EXPECT_EQ(Must(codec.EncodeChat(messages, format)).tokens, with_bos);
  EXPECT_THAT(Refusal(codec.EncodeChat(messages)), HasSubstr("no chat template"));
}

TEST_P(EngineTest, TheRealModelAnswersAndRemembers) {
  const char* folder = std::getenv("ISOFUSE_REAL_MODEL");
  if (folder == nullptr) GTEST_SKIP() << "ISOFUSE_REAL_MODEL is not set";
  Chat chat = Must(Load(std::filesystem::absolute(folder)).StartChat());
  const GenerateOptions options = {.max_tokens = 12, .temperature = 0};
  EXPECT_THAT(Must(chat.Send("What is the capital of France?", options).Collect()).text,
              HasSubstr("Paris"));
  EXPECT_THAT(Must(chat.Send("And of Italy?", options).Collect()).text, HasSubstr("Rome"));
}

}  // namespace
}  // namespace isofuse::testing
