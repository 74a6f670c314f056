// run-model serve: what its endpoints answer.
#include "tests/tools/cli/server.h"

#include <cmath>
#include <future>

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

constexpr const char* kChatPath = "/v1/chat/completions";
constexpr const char* kTextPath = "/v1/completions";

Json With(Json body, const Json& more) {
  body.update(more);
  return body;
}

const Json kGreeting = Json::parse(
    R"({"model": "any", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8,
        "ignore_eos": true, "temperature": 1.5, "logprobs": true})");

TEST_F(ServerTest, ADraftChangesNoChoice) {
  Serve({llama_, "--draft", llama_});
  const Json reply = Post(kChatPath, With(kGreeting, {{"n", 2}, {"seed", 3}}));
  const Json alone = Generate({"-p", "Hi", "--temperature", "1.5", "--seed", "4"});
  EXPECT_EQ(reply["choices"][1]["logprobs"]["content"][7]["logprob"], alone["logprobs"][7]);
  EXPECT_GT(reply["usage"].at("accepted"), 0);
  EXPECT_EQ(reply["usage"].at("drafted"), Metric("drafted_tokens_total"));
}

TEST_F(ServerTest, EachChoiceIsTheCommandsReplyForItsSeed) {
  Serve({llama_});
  const Json reply = Post(kChatPath, With(kGreeting, {{"n", 2}, {"seed", 3}, {"top_logprobs", 2}}));
  for (const int i : {0, 1}) {
    const Json alone =
        Generate({"-p", "Hi", "--temperature", "1.5", "--seed", std::to_string(3 + i)});
    const Json& choice = reply["choices"][i];
    EXPECT_EQ(choice["message"], Json({{"role", "assistant"}, {"content", alone["content"]}}));
    EXPECT_EQ(choice["finish_reason"], "length");
    EXPECT_EQ(choice["logprobs"]["content"][7]["logprob"], alone["logprobs"][7]);
    EXPECT_EQ(choice["logprobs"]["content"][7]["top_logprobs"].size(), 2);
  }
  EXPECT_EQ(reply["usage"]["completion_tokens"], 16);
  EXPECT_EQ(
      reply["usage"]["prompt_tokens"],
      RunJson(Words{"tokenize", llama_} + Conversation(kGreeting["messages"]))["tokens"].size());
  EXPECT_EQ(reply["model"], Send(Request("/v1/models")).json()["data"][0]["id"]);
}

TEST_F(ServerTest, AFreshSeedIsReportedAndRepeatsTheReply) {
  Serve({llama_});
  const Json first = Post(kChatPath, kGreeting);
  EXPECT_NE(Post(kChatPath, kGreeting)["seed"], first["seed"]);
  EXPECT_EQ(Post(kChatPath, With(kGreeting, {{"seed", first["seed"]}}))["choices"],
            first["choices"]);
}

TEST_F(ServerTest, TheFingerprintChangesWithWhatDecidesTheBits) {
  const auto fingerprint = [&](const Words& words) {
    Serve(words);
    const Json reply = Post(kTextPath, {{"prompt", {1}}, {"max_tokens", 1}});
    Stop();
    return reply["system_fingerprint"];
  };
  const Json usual = fingerprint({llama_});
  EXPECT_EQ(fingerprint({llama_, "--prefill-chunk", "3"}), usual);
  EXPECT_NE(fingerprint({llama_, "--no-fusion"}), usual);
  EXPECT_NE(fingerprint({llama_, "--lora", FixtureModel("adapters/llama")}), usual);
  EXPECT_NE(fingerprint({no_vocabulary_}), usual);
}

TEST_F(ServerTest, EchoGivesTransformersLogprobs) {
  Serve({llama_});
  const std::vector<float> ids = Expected("llama", "tokens");
  const std::vector<float> logits = Expected("llama", "logits");
  const Json reply =
      Post(kTextPath,
           {{"prompt", Json::array({std::vector<int>(ids.begin(), ids.end()), Json::array({5})})},
            {"echo", true},
            {"logprobs", 1},
            {"max_tokens", 0}});
  ASSERT_EQ(reply["choices"].size(), 2);
  const Json& logprobs = reply["choices"][0]["logprobs"]["token_logprobs"];
  ASSERT_EQ(logprobs.size(), ids.size());
  EXPECT_TRUE(logprobs[0].is_null());
  std::vector<float> expected;
  for (size_t i = 1, width = logits.size() / ids.size(); i < ids.size(); ++i) {
    const std::span<const float> row = std::span(logits).subspan((i - 1) * width, width);
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit);
    expected.push_back(static_cast<float>(row[static_cast<size_t>(ids[i])] - std::log(sum)));
  }
  EXPECT_LT(RelativeError(std::vector<float>(logprobs.begin() + 1, logprobs.end()), expected),
            1e-2);

  const Json text = Post(kTextPath, {{"prompt", "é?"},
                                     {"echo", true},
                                     {"logprobs", 0},
                                     {"max_tokens", 2},
                                     {"logit_bias", {{"74", 100}}}})["choices"][0];
  EXPECT_EQ(text["text"], "é?hh");
  EXPECT_EQ(text["logprobs"]["text_offset"].back(), 3);
}

TEST_F(ServerTest, AStreamHoldsBackAStopTextAndEndsWithUsage) {
  Serve({llama_});
  const Json body = {{"prompt", "Hi"},
                     {"stream", true},
                     {"stream_options", {{"include_usage", true}}},
                     {"logit_bias", {{"74", 100}}},
                     {"max_tokens", 5},
                     {"stop", "hh!"}};
  const HttpResponse response = Send(Request(kTextPath, body.dump()));
  EXPECT_THAT(response.headers, HasSubstr("text/event-stream"));
  EXPECT_THAT(response.body, HasSubstr("data: [DONE]\n\n"));
  std::vector<Json> events = response.events();
  EXPECT_EQ(events.back()["usage"]["completion_tokens"], 5);
  events.pop_back();
  std::string text;
  for (const Json& event : events) text += event["choices"][0]["text"].get<std::string>();
  EXPECT_EQ(text, "hhhhh");
  EXPECT_EQ(events.back()["choices"][0]["finish_reason"], "length");
}

TEST_F(ServerTest, ClientsThatComeAndGoShareStepsAndKeepTheirBits) {
  Serve({llama_, "--context", "128", "--cache-tokens", "512", "--parallel", "12"});
  const auto ask = [&](int i) {
    return Post(kTextPath, {{"prompt", std::vector<int>(1 + 3 * i, 9 + i % 2)},
                            {"seed", i},
                            {"temperature", 1},
                            {"max_tokens", 30 + i},
                            {"logprobs", 0},
                            {"ignore_eos", true}})["choices"];
  };
  std::vector<std::future<Json>> together;
  for (int i = 0; i < 16; ++i) together.push_back(std::async(std::launch::async, ask, i));
  for (const auto& reply : together) reply.wait();
  EXPECT_LT(Metric("steps_total"), Metric("generated_tokens_total"));
  for (int i = 0; i < 16; ++i) EXPECT_EQ(together[i].get(), ask(i));
}

TEST_F(ServerTest, AParameterThatCannotBeHonouredIsRefused) {
  Serve({llama_});
  for (const auto& [fields, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"mirostat": 2})", "mirostat"},
           {R"({"modalities": ["audio"]})", "modalities"},
           {R"({"reasoning_effort": "high"})", "reasoning_effort"},
           {R"({"top_p": 2, "stream": true})", "top_p"},
           {R"({"n": 0})", "from 1 to 128"},
           {R"({"top_logprobs": 21})", "at most 20"},
           {R"({"response_format": {"type": "yaml"}})", "response_format"},
           {R"({"tools": [{"type": "function", "function": {"name": "f"}}]})", "tools"},
           {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})", "text"},
           {R"({"messages": null})", "messages"}}) {
    ExpectError(Request(kChatPath, With(kGreeting, Json::parse(fields)).dump()), 400, cause);
  }
  ExpectError(Request(kTextPath, R"({"prompt": "a", "suffix": "b"})"), 400, "suffix");
  ExpectError(Request(kTextPath, R"({"prompt": "a", "best_of": 2})"), 400, "best_of");
  ExpectError(Request(kTextPath, R"({"prompt": [[1], [999]], "stream": true})"), 400, "999");
  ExpectError(Request("/v1/audio/transcriptions", "a"), 400, "cannot transcribe");
}

}  // namespace

}  // namespace isofuse::testing
