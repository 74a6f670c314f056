// run-model without a command: one reply.
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include "absl/strings/str_join.h"
#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

using GenerationTest = ToolTest;

TEST_F(GenerationTest, EveryKindOfInputGivesTheSameReply) {
  const Json reply = Generate({"-p", "Hi"});
  EXPECT_EQ(reply["tokens"].size(), 8);
  EXPECT_EQ(reply["logprobs"].size(), 8);
  EXPECT_EQ(reply["finish_reason"], "length");
  EXPECT_EQ(Generate({}, "Hi"), reply);
  EXPECT_EQ(Generate({"-f", Write("prompt.txt", "\xEF\xBB\xBFHi")}), reply);
  EXPECT_EQ(Generate(Conversation(Json::array({Turn("user", "Hi")}))), reply);
  EXPECT_EQ(Generate({"--raw", "-p", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"}),
            reply);
  EXPECT_NE(Generate({"--raw", "-p", "Hi"}), reply);
  EXPECT_EQ(Generate({"-p", "Hi", "--system", "Be brief."}),
            Generate(Conversation({Turn("system", "Be brief."), Turn("user", "Hi")})));
}

TEST_F(GenerationTest, AQuestionFollowsThePipedTextOnlyIfAskedTo) {
  EXPECT_EQ(Generate({"-p", "Why?", "-f", "-"}, "Text.\n"), Generate({"-p", "Text.\n\nWhy?"}));
  const Pipe pipe("Text.\n");
  const auto complaints = [&](const Words& words) {
    return Finish(Start(Tokens("1") + words, pipe.path())).err;
  };
  EXPECT_THAT(complaints({"-p", "Why?"}), HasSubstr("-f -"));
  EXPECT_THAT(complaints({"--token-ids", "1"}), HasSubstr("-f -"));
  EXPECT_EQ(pipe.Take(), "Text.\n");
  EXPECT_THAT(complaints({"-p", "Why?"}), Not(HasSubstr("-f -")));
  ExpectRefusal({llama_, "--tools", "-"}, 2, "read only once");
}

TEST_F(GenerationTest, ContinuesTheFinalAssistantMessage) {
  const Words begun =
      Conversation({Turn("user", "Hi"), Turn("assistant", "Well")}) + Words{"--continue"};
  const std::string prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nWell";
  EXPECT_EQ(RunJson(Words{"tokenize", llama_} + begun)["text"], prompt);
  EXPECT_EQ(Generate(begun), Generate({"--raw", "-p", prompt}));
  ExpectRefusal({llama_, "-p", "Hi", "--continue"}, 2, "--messages");
}

TEST_F(GenerationTest, StreamsTheTextThatJsonReports) {
  const Outcome streamed = Run(Tokens("8") + Words{"-p", "Hi"});
  EXPECT_EQ(streamed.out, Generate({"-p", "Hi"})["text"].get<std::string>() + "\n");
  EXPECT_THAT(streamed.err, HasSubstr("tokens/s"));
}

TEST_F(GenerationTest, AModelWithoutVocabularyWritesIds) {
  const Words words = {no_vocabulary_, "--token-ids", "5, 6", "-n", "4", "--ignore-eos"};
  EXPECT_EQ(Run(words).out,
            absl::StrJoin(RunJson(words)["tokens"].get<std::vector<int>>(), ",") + "\n");
  ExpectRefusal({no_vocabulary_, "-p", "Hi"}, 1, "no vocabulary");
}

TEST_F(GenerationTest, ADraftChangesOnlyTheCounts) {
  const Json plain = Generate({"-p", "Hi", "--draft", "off"});
  const Json guessed = Generate({"-p", "Hi", "--draft", llama_});
  EXPECT_EQ(guessed["logprobs"], plain["logprobs"]);
  EXPECT_EQ(plain.at("drafted"), 0);
  EXPECT_GT(guessed.at("accepted"), 0);
  EXPECT_GT(guessed.at("round_seconds"), 0);
  const Json bench = RunJson({"bench", llama_, "--draft", llama_, "-p", "0", "-n", "9", "-r", "1"});
  EXPECT_GT(bench.at("accepted"), 0);
  EXPECT_GT(bench.at("round_seconds"), 0);
}

TEST_F(GenerationTest, AModelsOwnHeadsGuessByDefault) {
  const Words run = {Fixtures() / "models/qwen35", "--token-ids", "1,2,3", "-n", "9"};
  const Json plain = RunJson(run + Words{"--draft", "off"});
  EXPECT_EQ(plain.at("drafted"), 0);
  for (const Words& draft : {Words{}, Words{"--draft", "mtp"}}) {
    const Json guessed = RunJson(run + draft);
    EXPECT_EQ(guessed.at("logprobs"), plain.at("logprobs"));
    EXPECT_GT(guessed.at("drafted"), 0);
  }
  ExpectRefusal({llama_, "-p", "Hi", "--draft", "mtp"}, 1, "has no draft heads");
  const Json bench = RunJson({"bench", run[0], "-p", "0", "-n", "9", "-r", "1"});
  EXPECT_EQ(bench.at("full_round_guesses"), 3);
  EXPECT_GT(bench.at("full_round_steps"), 0);
}

TEST_F(GenerationTest, SamplingOptionsReachTheSampler) {
  const Words warm = {"-p", "Hi", "--temperature", "2"};
  const Json greedy = Generate({"-p", "Hi", "--temperature", "0"});
  const Json sampled = Generate(warm + Words{"--seed", "1"});
  const Json speculated = Generate(warm + Words{"--seed", "1", "--speculate", "3"});
  EXPECT_EQ(speculated["logprobs"], sampled["logprobs"]);
  EXPECT_LE(speculated.at("accepted"), speculated.at("drafted"));
  EXPECT_NE(Generate(warm + Words{"--seed", "2"}), sampled);
  EXPECT_EQ(Generate(warm + Words{"--top-k", "1"}), greedy);
  EXPECT_EQ(Generate(warm + Words{"--top-p", "0.0001"}), greedy);
  EXPECT_EQ(Generate(warm + Words{"--min-p", "1"}), greedy);
}

TEST_F(GenerationTest, BiasAndPenaltiesMoveTheChoice) {
  const Json first = Generate({"-p", "Hi"})["tokens"][0];
  EXPECT_THAT(Generate({"-p", "Hi", "--logit-bias", first.dump() + "=-inf"})["tokens"],
              Not(Contains(first)));
  const Words biased = {"-p", "Hi", "--logit-bias", "90=100"};
  EXPECT_THAT(Generate(biased)["tokens"], Each(Json(90)));
  for (const char* penalty : {"--presence-penalty", "--frequency-penalty"}) {
    EXPECT_THAT(Generate(biased + Words{penalty, "200"})["tokens"], Contains(Json(90)).Times(1));
  }
  const auto distinct = [&](const char* penalty) {
    const Json reply = RunJson(Tokens("40") + Words{"-p", "Hi", "--repetition-penalty", penalty});
    return reply["tokens"].get<std::set<int>>().size();
  };
  EXPECT_LT(distinct("1"), 40);
  EXPECT_EQ(distinct("1000"), 40);
}

TEST_F(GenerationTest, StopsBeforeAnyStopText) {
  const Json reply =
      Generate({"-p", "Hi", "--logit-bias", "74=100", "--stop", "[a,h]", "--stop", "hhh"});
  EXPECT_EQ(reply["tokens"].size(), 3);  // Token 74 is "h".
  EXPECT_EQ(reply["text"], "");
  EXPECT_EQ(reply["finish_reason"], "stop");
}

TEST_F(GenerationTest, ScoringRepeatsTheLogprobsOfGenerating) {
  const Json reply = Generate({"--token-ids", "9", "--top-logprobs", "2"});
  const std::string ids = "9," + absl::StrJoin(reply["tokens"].get<std::vector<int>>(), ",");
  const Json score = RunJson({"score", llama_, "--token-ids", ids, "--top-logprobs", "2"});
  EXPECT_EQ(score["logprobs"], reply["logprobs"]);
  EXPECT_EQ(score["top_logprobs"], reply["top_logprobs"]);
  EXPECT_EQ(reply["top_logprobs"][7].size(), 2);
  EXPECT_EQ(reply["top_logprobs"][7][0]["token"], reply["tokens"][7]);
}

TEST_F(GenerationTest, ASavedSequenceCarriesOn) {
  const std::string file = Path("session");
  Json tokens = Generate({"--raw", "-p", "Hi", "--save-session", file})["tokens"];
  for (const Json rest = Generate({"--load-session", file}); const Json& token : rest["tokens"]) {
    tokens.push_back(token);
  }
  EXPECT_EQ(tokens, RunJson(Tokens("16") + Words{"--raw", "-p", "Hi"})["tokens"]);
  ExpectRefusal({FixtureModel("qwen3"), "--load-session", file}, 1, "model");
  ExpectRefusal({llama_, "--load-session", Write("cut", ReadBytes(file).substr(0, 60))}, 1, "cut");
}

TEST_F(GenerationTest, RepliesFollowASchemaFromAFileOrABatchLine) {
  const std::string schema = R"({"properties": {"a": {"const": "é"}}, "required": ["a"]})";
  const Json reply = RunJson({llama_, "-p", "Hi", "--json-schema", Write("a.json", schema)});
  EXPECT_EQ(Json::parse(reply["text"].get<std::string>()), Json({{"a", "é"}}));
  EXPECT_EQ(reply["finish_reason"], "stop");
  const std::string line =
      R"({"prompt": "Hi", "max_tokens": 200.0, "json_schema": )" + schema + "}";
  EXPECT_EQ(Json::parse(Run({llama_, "--batch-file", "-"}, line).out)["text"], reply["text"]);
  const Words cut = {llama_, "-n", "2", "--json-schema", Path("a.json")};
  EXPECT_THAT(Run(cut, "Hi").err, HasSubstr("JSON was cut off; raise -n"));
  EXPECT_THAT(Run(cut + Words{"--batch-file", "-"}, R"({"prompt": "Hi"})").err,
              HasSubstr("cut off"));
  EXPECT_THAT(Run(Words{llama_, "--json-schema", Path("a.json")}, "Hi").err,
              Not(HasSubstr("cut off")));
  ExpectRefusal({llama_, "-p", "Hi", "--json-schema", Write("a.json", R"({"not": {}})")}, 1,
                "no value is valid");
}

TEST_F(GenerationTest, AClosedPipeEndsQuietlyAndAFullDiskDoesNot) {
  const std::string requests = Write("batch.jsonl", "{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}");
  Pipe pipe;
  pipe.CloseReader();
  const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
  for (const Words& input : {Words{"-p", "Hi"}, Words{"--batch-file", requests}}) {
    const Outcome closed = Finish(Start(Tokens("8") + input, "/dev/null", pipe.writer()));
    EXPECT_EQ(closed.status, 0);
    EXPECT_EQ(closed.err, "");
    const Outcome refused = Finish(Start(Tokens("8") + input, "/dev/null", full));
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("No space left"));
  }
  close(full);
}

TEST_F(GenerationTest, TheRealModelAnswers) {
  const char* model = std::getenv("ISOFUSE_REAL_MODEL");
  if (model == nullptr) GTEST_SKIP() << "ISOFUSE_REAL_MODEL is not set";
  const Json reply =
      RunJson({model, "-p", "What is the capital of France?", "--temperature", "0", "-n", "40"});
  EXPECT_THAT(reply["text"].get<std::string>(), HasSubstr("Paris"));
  EXPECT_EQ(reply["finish_reason"], "stop");
}

}  // namespace
}  // namespace isofuse::testing
