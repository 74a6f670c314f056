// run-model without a command: one reply, a chat, a batch.
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <set>
#include <sstream>

#include "absl/strings/str_join.h"
#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<Json> Lines(const std::string& text) {
  std::vector<Json> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
  return lines;
}

// A pseudo-terminal on which `keys` have been typed.
class Terminal {
 public:
  explicit Terminal(const std::string& keys = "") {
    EXPECT_EQ(unlockpt(master_), 0);
    held_open_ = open(path().c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC);
    Type(keys);
  }
  ~Terminal() {
    close(held_open_);
    close(master_);
  }

  std::string path() const { return ptsname(master_); }
  void Type(const std::string& keys) const {
    EXPECT_EQ(write(master_, keys.data(), keys.size()), keys.size());
  }

  // Waits for `text` on the screen, and then for a line editor to take over the keys.
  void AwaitEditor(const std::string& text) const {
    std::string shown;
    pollfd screen = {master_, POLLIN};
    for (char byte = 0; !shown.ends_with(text); shown += byte) {
      ASSERT_TRUE(poll(&screen, 1, 30'000) == 1 && read(master_, &byte, 1) == 1) << shown;
    }
    termios modes = {};
    for (int tries = 0; tries < 3000; ++tries, usleep(10'000)) {
      if (tcgetattr(held_open_, &modes) == 0 && (modes.c_lflag & ICANON) == 0) return;
    }
    FAIL() << "lines are not being edited";
  }

 private:
  int master_ = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  int held_open_ = -1;
};

class GenerationTest : public ToolTest {
 protected:
  Words Tokens(const std::string& count) const { return {llama_, "--ignore-eos", "-n", count}; }
  Json Generate(const Words& words, const std::string& input = "") const {
    return RunJson(Tokens("8") + words, input);
  }
  Words Conversation(const Json& messages) const {
    return {"--messages", Write("messages.json", messages.dump())};
  }
  static Json Turn(const std::string& role, const Json& content) {
    return {{"role", role}, {"content", content}};
  }
};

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

TEST_F(GenerationTest, SamplingOptionsReachTheSampler) {
  const Words warm = {"-p", "Hi", "--temperature", "2"};
  const Json greedy = Generate({"-p", "Hi", "--temperature", "0"});
  const Json sampled = Generate(warm + Words{"--seed", "1"});
  EXPECT_EQ(Generate(warm + Words{"--seed", "1", "--speculate", "3"}), sampled);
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

TEST_F(GenerationTest, ChatsOnATerminalAndAcrossRuns) {
  const std::string file = Path("session");
  const Json first = Generate({"-p", "Hi", "--save-session", file});
  const Json second = Generate(
      Conversation({Turn("user", "Hi"), Turn("assistant", first["text"]), Turn("user", "a\nb")}));
  EXPECT_EQ(Generate({"-p", "a\nb", "--load-session", file}), second);

  const Terminal terminal("Hi\n\na\\\nb\n\x04");
  const Outcome chat = Finish(Start(Tokens("8") + Words{"--json"}, terminal.path()));
  EXPECT_EQ(chat.status, 0);
  EXPECT_THAT(Lines(chat.out), ::testing::ElementsAre(first, second));
}

TEST_F(GenerationTest, TheChatEditsLinesAndRecallsThem) {
  const Terminal terminal;
  const pid_t process = Start(Tokens("8") + Words{"--json"}, terminal.path(), -1, terminal.path());
  terminal.AwaitEditor("ends the chat");
  terminal.Type(
      "afx\x7f\xC3\xA9\x01"
      "C\n");  // Backspace, an accent, and Ctrl-A.
  terminal.AwaitEditor("8 tokens");
  terminal.Type("never mind");
  terminal.AwaitEditor("never mind");
  usleep(100'000);  // For it to be waiting for a key again.
  kill(process, SIGINT);
  terminal.AwaitEditor("> ");
  terminal.Type("\x1b[A?\n");  // The up arrow.
  terminal.AwaitEditor("8 tokens");
  terminal.Type("\x04");
  const Outcome chat = Finish(process);
  EXPECT_EQ(chat.status, 0);
  const Json first = Generate({"-p", "Café"});
  const Json second = Generate(Conversation(
      {Turn("user", "Café"), Turn("assistant", first["text"]), Turn("user", "Café?")}));
  EXPECT_THAT(Lines(chat.out), ::testing::ElementsAre(first, second));
}

TEST_F(GenerationTest, RepliesFollowASchemaFromAFileOrABatchLine) {
  const std::string schema = R"({"properties": {"a": {"const": "é"}}, "required": ["a"]})";
  const Json reply = RunJson({llama_, "-p", "Hi", "--json-schema", Write("a.json", schema)});
  EXPECT_EQ(Json::parse(reply["text"].get<std::string>()), Json({{"a", "é"}}));
  EXPECT_EQ(reply["finish_reason"], "stop");
  const std::string line =
      R"({"prompt": "Hi", "max_tokens": 200.0, "json_schema": )" + schema + "}";
  EXPECT_EQ(Json::parse(Run({llama_, "--batch-file", "-"}, line).out)["text"], reply["text"]);
  ExpectRefusal({llama_, "-p", "Hi", "--json-schema", Write("a.json", R"({"not": {}})")}, 1,
                "\"not\" is not supported");
}

TEST_F(GenerationTest, CtrlCStopsAReplyButNotTheChat) {
  const Terminal terminal("Hi\n\x04");
  std::array<int, 2> pipe{};
  ASSERT_EQ(pipe2(pipe.data(), O_CLOEXEC), 0);
  // The reply, "he" over and over, stalls in a pipe that has room for a few tokens only.
  const std::string filler(fcntl(pipe[1], F_SETPIPE_SZ, 4096) - 8, ' ');
  ASSERT_EQ(write(pipe[1], filler.data(), filler.size()), filler.size());
  const pid_t process = Start({llama_, "--logit-bias", "263=100"}, terminal.path(), pipe[1]);
  close(pipe[1]);
  for (int held = 0, tries = 0; held <= filler.size() && tries < 3000; ++tries) {
    usleep(10'000);
    ioctl(pipe[0], FIONREAD, &held);
  }
  kill(process, SIGINT);
  std::string out;
  for (char byte = 0; read(pipe[0], &byte, 1) == 1;) out += byte;
  close(pipe[0]);
  EXPECT_THAT(out.substr(filler.size()), ::testing::MatchesRegex("(he){1,6}\n"));
  EXPECT_EQ(Finish(process).status, 0);
}

TEST_F(GenerationTest, ABatchAnswersEachLineAsIfAlone) {
  const std::string file =
      Write("batch.jsonl",
            "\xEF\xBB\xBF"
            R"({"prompt": "Hi", "id": "first", "temperature": 1.5, "seed": 3})"
            "\r\n\r\n"
            R"({"prompt": "Hi", "temprature": 1, "id": 7})"
            "\n{oops\n\xFF\n"
            R"({"prompt": "Hi", "top_p": 2})"
            "\n"
            R"({"prompt": "Hi", "max_tokens": -1})"
            "\n"
            R"({"messages": [{"role": "user", "content": "Yo"}], "max_tokens": 2, "seed": null})");
  const Outcome outcome = Run(Tokens("8") + Words{"--batch-file", file});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("7 lines, of which 5 failed"));
  const std::vector<Json> lines = Lines(outcome.out);
  ASSERT_EQ(lines.size(), 7);
  Json first = Generate({"-p", "Hi", "--temperature", "1.5", "--seed", "3"});
  first.update({{"line", 1}, {"id", "first"}});
  EXPECT_EQ(lines[0], first);
  EXPECT_EQ(lines[1], Json({{"line", 3}, {"id", 7}, {"error", "unknown field \"temprature\""}}));
  const Words causes = {"not valid JSON", "UTF-8", "top_p", "max_tokens"};
  for (size_t i = 0; i < causes.size(); ++i) {
    EXPECT_THAT(lines[2 + i].value("error", ""), HasSubstr(causes[i]));
  }
  EXPECT_EQ(lines[6]["logprobs"], RunJson(Tokens("2") + Words{"-p", "Yo"})["logprobs"]);
  EXPECT_EQ(Run({llama_, "--batch-file", "-"}, "{}").status, 1);
  ExpectRefusal({llama_, "--batch-file", Write("array.json", "[\n{}\n]")}, 1, "one object a line");
}

TEST_F(GenerationTest, AClosedPipeEndsQuietlyAndAFullDiskDoesNot) {
  const std::string requests = Write("batch.jsonl", "{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}");
  std::array<int, 2> pipe{};
  ASSERT_EQ(pipe2(pipe.data(), O_CLOEXEC), 0);
  close(pipe[0]);
  const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
  for (const Words& input : {Words{"-p", "Hi"}, Words{"--batch-file", requests}}) {
    const Outcome closed = Finish(Start(Tokens("8") + input, "/dev/null", pipe[1]));
    EXPECT_EQ(closed.status, 0);
    EXPECT_EQ(closed.err, "");
    const Outcome refused = Finish(Start(Tokens("8") + input, "/dev/null", full));
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("No space left"));
  }
  close(pipe[1]);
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
