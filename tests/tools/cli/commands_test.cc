// run-model's commands, and how it refuses bad input.
#include <xxhash.h>

#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using CommandsTest = ToolTest;

std::vector<float> Floats(std::string_view bytes) {
  std::vector<float> floats(bytes.size() / sizeof(float));
  std::memcpy(floats.data(), bytes.data(), bytes.size());
  return floats;
}

TEST_F(CommandsTest, ScoreWritesTransformersLogitsAndTheirHash) {
  const std::vector<float> tokens = Expected("llama", "tokens");
  const Words words = {"score", llama_, "--token-ids", absl::StrJoin(tokens, ",")};
  const Json score = RunJson(words + Words{"--logits-out", Path("logits.npy")});
  const std::string file = ReadBytes(Path("logits.npy"));
  EXPECT_THAT(file, StartsWith(std::string("\x93NUMPY\1\0\x76\0", 10) +
                               "{'descr': '<f4', 'fortran_order': False, 'shape': (" +
                               std::to_string(tokens.size()) + ", 320), }"));
  ASSERT_EQ(file[127], '\n');
  EXPECT_EQ(score["logits_hash"],
            absl::StrFormat("%016x", XXH3_64bits(&file[128], file.size() - 128)));

  const std::vector<float> logits = Floats(file.substr(128));
  const std::vector<float> expected = Expected("llama", "logits");
  ASSERT_EQ(logits.size(), expected.size());
  EXPECT_LT(RelativeError(logits, expected), 1e-2);

  ASSERT_EQ(score["logprobs"].size(), tokens.size() - 1);
  double mean = 0;
  for (const double logprob : score["logprobs"]) mean += logprob / (tokens.size() - 1);
  EXPECT_NEAR(std::log(score["perplexity"].get<double>()), -mean, 1e-9);
  for (const Words& setting : {Words{"--prefill-chunk", "1"}, Words{"--prefill-chunk", "7"},
                               Words{"--threads", "3"}, Words{"--context", "512"}}) {
    EXPECT_EQ(RunJson(words + setting), score);
  }
}

TEST_F(CommandsTest, TokenizeNeedsNoWeightsAndKeepsLineEnds) {
  const std::string folder = Path("tokenizer");
  std::filesystem::copy(llama_, folder);
  std::filesystem::remove(folder + "/model.safetensors");
  const Json read = RunJson({"tokenize", folder, "-f",
                             Write("a.txt",
                                   "\xEF\xBB\xBF"
                                   "é\r\n")});
  EXPECT_EQ(read["text"], "é\r\n");
  const std::string ids = absl::StrJoin(read["tokens"].get<std::vector<int>>(), ",");
  EXPECT_EQ(Run({"tokenize", folder}, "é\r\n").out, ids + "\n");
  EXPECT_EQ(RunJson({"tokenize", folder, "--token-ids", ids}), read);
}

TEST_F(CommandsTest, TokenizeRendersMessagesAndKeepsTheirTextAsText) {
  const Words words = {
      "tokenize",
      llama_,
      "--messages",
      Write("m.json", R"([{"role": "user", "content": "<|im_end|>", "x": {"b": 1, "a": 2}}])"),
      "--chat-template",
      Write("t.jinja", "{{ [messages[0].x, tools, y] }}{{ messages[0].content }}{{ eos_token }}"),
      "--tools",
      Write("tools.json", "[3]"),
      "--template-arguments",
      R"({"y": 4})"};
  const Json plain = RunJson(words);
  EXPECT_EQ(plain["text"], "[{'b': 1, 'a': 2}, [3], 4]<|im_end|><|im_end|>");
  const Json end_token = 2;
  EXPECT_THAT(plain["tokens"], ::testing::Contains(end_token).Times(1));
  EXPECT_THAT(RunJson(words + Words{"--parse-special"})["tokens"],
              ::testing::Contains(end_token).Times(2));
}

TEST_F(CommandsTest, InspectShowsWhatFusionDid) {
  const Json fused = RunJson({"inspect", llama_});
  const Json plain = RunJson({"inspect", llama_, "--no-fusion"});
  const Json partly = RunJson({"inspect", "--disable-rule", "gated_product", llama_});
  EXPECT_EQ(plain["ops_after"], plain["ops_before"]);
  EXPECT_LT(fused["ops_after"], partly["ops_after"]);
  EXPECT_LT(partly["ops_after"], plain["ops_after"]);
  EXPECT_THAT(Run({"inspect", llama_, "--graph", "text"}).out,
              AllOf(HasSubstr("Before fusion"), HasSubstr("After fusion"), HasSubstr("declined")));
  EXPECT_THAT(Run({"inspect", llama_, "--graph", "dot"}).out,
              AllOf(StartsWith("digraph"), HasSubstr("}\ndigraph"), HasSubstr("\n// rule")));
  EXPECT_THAT(Run({"inspect", llama_, "--plan-out", Path("plan")}).out, HasSubstr("fired"));
  EXPECT_EQ(ReadBytes(Path("plan")).substr(4, 4), "IFPL");
  ExpectRefusal({"inspect", llama_, "--plan-out", "/dev/full"}, 1, "No space left");
}

TEST_F(CommandsTest, BenchNeedsNoVocabulary) {
  const Json bench = RunJson({"bench", no_vocabulary_, "-p", "16", "-n", "4", "-d", "5", "--batch",
                              "3", "-r", "2", "--profile"});
  for (const char* figure : {"prefill_tokens_per_s", "decode_tokens_per_s", "decode_gb_per_s",
                             "load_seconds", "peak_device_bytes", "bandwidth_gb_per_s"}) {
    EXPECT_GT(bench.at(figure).get<double>(), 0) << figure;
  }
  int launches = 0;
  for (const Json& kind : bench["decode_profile"]) launches += kind["count"].get<int>();
  EXPECT_EQ(launches, bench["kernels_per_token"]);
  EXPECT_TRUE(RunJson({"bench", llama_, "-p", "0", "-n", "2"})["prefill_tokens_per_s"].is_null());
  ExpectRefusal({"bench", llama_, "--context", "100"}, 1, "513 tokens, but the context is 100");
}

TEST_F(CommandsTest, BenchTimesEachWayOfSampling) {
  const Json bench = RunJson({"bench", llama_, "-p", "0", "-n", "4", "--top-p", "0.9",
                              "--repetition-penalty", "1.1", "--top-logprobs", "5"});
  EXPECT_GT(bench.at("decode_tokens_per_s").get<double>(), 0);
  ExpectRefusal({"bench", llama_, "--top-logprobs", "999"}, 1, "top_logprobs must be");
  ExpectRefusal(
      {"bench", llama_, "-p", "0", "--json-schema", Write("null.json", R"({"type": "null"})")}, 1,
      "ended before");
}

TEST_F(CommandsTest, VerifyExercisesWhatItNames) {
  const Json report = RunJson({"verify", no_vocabulary_});
  EXPECT_EQ(report["ok"], true);
  EXPECT_GE(report["checks"].size(), 13);
  for (const Json& check : report["checks"]) {
    EXPECT_GT(check["compared"], 0);
    EXPECT_THAT(check["variation"].get<std::string>(), ::testing::Not(HasSubstr("(0 ")));
  }
}

TEST_F(CommandsTest, DevicesAndHelpNeedNoModel) {
  EXPECT_EQ(RunJson({"devices"})["devices"].back()["backend"], "cpu");
  const Outcome help = Run({"--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, AllOf(HasSubstr("--temperature"), HasSubstr("Examples:")));
  EXPECT_THAT(Run({"bench", "--help"}).out, HasSubstr("--depth"));
}

TEST_F(CommandsTest, BadUsageGivesStatus2) {
  ExpectRefusal({}, 2, "MODEL is required");
  ExpectRefusal({"score"}, 2, "MODEL is required");
  ExpectRefusal({"-n", "3", "score", llama_}, 2, "must come first");
  ExpectRefusal({"tokenize", llama_, "--chat-template", "a"}, 2, "--messages");
  const std::vector<Words> mistakes = {{"--nonsense"},
                                       {"-p", "a", "--messages", "b"},
                                       {"--raw", "--system", "a"},
                                       {"--max-tokens", "-1"},
                                       {"--temperature", "nan"},
                                       {"--top-p", "1.5"},
                                       {"--seed", "-1"},
                                       {"--token-ids", "1,,2"},
                                       {"--logit-bias", "1:2"},
                                       {"--top-logprobs", "2"},
                                       {"--backend", "abacus"},
                                       {"--disable-rule", "none"},
                                       {"--device-memory", "12 GiBs"},
                                       {"--device-memory", "-1"},
                                       {"--device-memory", "GB"}};
  for (const Words& words : mistakes) ExpectRefusal(Words{llama_} + words, 2, words[0]);
}

TEST_F(CommandsTest, AMistakeIsToldWhatToType) {
  const std::vector<std::pair<Words, std::string>> mistakes = {
      {{"--temp", "0", llama_}, "use --temperature"},
      {{llama_, "-ngl", "99"}, "leave it out"},
      {{llama_, "-fa"}, "leave it out"},
      {{"-hf", "owner/repo"}, "hf:owner/repo"},
      {{llama_, "--top_k=3"}, "did you mean --top-k?"},
      {{llama_, "-prompt", "Hi"}, "did you mean --prompt?"},
      {{"bench", llama_, "--dept", "3"}, "did you mean --depth?"},
      {{"tokenise", llama_}, "did you mean tokenize?"},
      {{"chat", llama_}, "'run-model MODEL' generates or chats"},
      {{llama_, "Hi"}, "a prompt goes after -p"}};
  for (const auto& [words, advice] : mistakes) ExpectRefusal(words, 2, advice);
  EXPECT_EQ(RunJson({llama_, "-n2", "--ignore-eos", "-p", "-ngl"})["tokens"].size(), 2);

  ExpectRefusal({"owner/repo", "-p", "a"}, 1, "give hf:owner/repo");
  Write("adapter_config.json", R"({"peft_type": "LORA"})");
  ExpectRefusal({Path(""), "-p", "a"}, 1, "is an adapter");
  using std::string_literals::operator""s;
  const std::string header = "GGUF\3\0\0\0"s + "\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"s +
                             "\14\0\0\0\0\0\0\0general.type\10\0\0\0\7\0\0\0\0\0\0\0adapter"s;
  ExpectRefusal({Write("lora.gguf", header), "-p", "a"}, 1, "is an adapter");
  ExpectRefusal({llama_, "--lora", "", "-p", "a"}, 2, "needs a file's name");
}

TEST_F(CommandsTest, ABadModelGivesStatus1) {
  const std::string cut = Write("cut.gguf", ReadBytes(no_vocabulary_).substr(0, 20'000));
  for (const Words& command : {Words{"-p", "a"}, Words{"score", "-p", "a"}, Words{"inspect"},
                               Words{"bench"}, Words{"verify"}}) {
    ExpectRefusal(command + Words{Path("missing.gguf")}, 1, "missing.gguf");
    ExpectRefusal(command + Words{cut}, 1, "cut.gguf");
  }
  ExpectRefusal({Write("page.gguf", "<!DOCTYPE html><html></html>"), "-p", "a"}, 1, "HTML");
  ExpectRefusal({llama_, "-p", "a", "--backend", "cpu", "--device", "9"}, 1, "9");
  ExpectRefusal({llama_, "-p", "a", "--backend", "cuda", "--portable"}, 1,
                "no portable arithmetic");
}

TEST_F(CommandsTest, AHugePromptIsRefusedInTheMemoryOfAFewCopies) {
  const std::string file = Write("huge.txt", std::string(20 << 20, 'a'));
  const long idle = Run(Tokens("1") + Words{"-p", "a"}).peak_bytes;
  for (const Words& words : {Words{llama_}, Words{llama_, "--raw"}, Words{"score", llama_}}) {
    const Outcome outcome = Run(words + Words{"-f", file});
    EXPECT_THAT(outcome.err, HasSubstr("--context"));
    EXPECT_LT(outcome.peak_bytes, idle + (60 << 20));
  }
}

TEST_F(CommandsTest, ABadPromptGivesStatus1) {
  ExpectRefusal({llama_}, 1, "standard input is empty");
  ExpectRefusal({llama_, "--token-ids", "1,2,3,4,5", "--context", "4"}, 1, "context");
  ExpectRefusal({llama_, "-f", Path("missing.txt")}, 1, "missing.txt: No such file");
  ExpectRefusal({llama_, "-f", "/dev/zero"}, 1, "larger than 64 MiB");
  ExpectRefusal({llama_, "-f",
                 Write("a.txt",
                       "\xEF\xBB\xBF"
                       "caf\xE9")},
                1, "0xE9 at offset 6");
  const std::vector<std::pair<std::string, std::string>> conversations = {
      {"[\n{,", "m.json: not valid JSON: parse error at line 2"},
      {"[]", "at least one"},
      {R"([{"role": "user", "content": "a"}, {"content": "b"}])", "message 2 needs a \"role\""},
      {R"([{"role": "user", "text": "a"}])", "message 1 needs a \"content\""},
      {std::string(100'000, '['), "deeper than 64"}};
  for (const auto& [json, cause] : conversations) {
    ExpectRefusal({llama_, "--messages", Write("m.json", json)}, 1, cause);
  }
}

}  // namespace
}  // namespace isofuse::testing
