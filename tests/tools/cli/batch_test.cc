// run-model --batch-file.
#include "tests/support/paths.h"
#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

using BatchTest = ToolTest;

TEST_F(BatchTest, AnswersEachLineAsIfAlone) {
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
  EXPECT_EQ(lines[1],
            Json({{"line", 3},
                  {"id", 7},
                  {"error", R"(unknown field "temprature"; did you mean "temperature"?)"}}));
  const Words causes = {"not valid JSON", "UTF-8", "top_p", "max_tokens"};
  for (size_t i = 0; i < causes.size(); ++i) {
    EXPECT_THAT(lines[2 + i].value("error", ""), HasSubstr(causes[i]));
  }
  EXPECT_EQ(lines[6]["logprobs"], RunJson(Tokens("2") + Words{"-p", "Yo"})["logprobs"]);
  EXPECT_EQ(Run({llama_, "--batch-file", "-"}, "{}").status, 1);
  ExpectRefusal({llama_, "--batch-file", Write("array.json", "[\n{}\n]")}, 1, "one object a line");
}

TEST_F(BatchTest, SamplesDifferAndKeepTheCallersFields) {
  const std::vector<Json> lines = Lines(
      Run(Tokens("8") + Words{"--batch-file", "-"},
          R"({"prompt": "Hi", "n": 2, "temperature": 2, "seed": 4, "topic": {"a": [1]}, "text": "mine"})")
          .out);
  ASSERT_EQ(lines.size(), 2);
  for (const int i : {0, 1}) {
    Json alone = Generate({"-p", "Hi", "--temperature", "2", "--seed", std::to_string(4 + i)});
    alone.update({{"line", 1}, {"sample", i}, {"topic", {{"a", {1}}}}, {"input_text", "mine"}});
    EXPECT_EQ(lines[i], alone);
  }
  EXPECT_NE(lines[0]["tokens"], lines[1]["tokens"]);
}

TEST_F(BatchTest, ALineHasItsOwnToolsAndTemplateArguments) {
  const Json tools = Json::parse(R"([{"type": "function", "function": {"name": "f", "parameters":
      {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}}}])");
  const Words calling = {llama_, "--chat-template", Fixtures() / "templates/calls-in-tags.jinja"};
  const Json alone =
      RunJson(calling + Words{"-p", "Hi", "--tools", Write("tools.json", tools.dump()),
                              "--tool-choice", "f"});
  EXPECT_EQ(alone["finish_reason"], "tool_calls");
  const Json& call = alone["tool_calls"][0]["function"];
  EXPECT_EQ(call["name"], "f");
  EXPECT_EQ(Json::parse(call["arguments"].get<std::string>()), Json({{"a", 1}}));
  const Json line = {{"prompt", "Hi"}, {"tools", tools}, {"tool_choice", "f"}};
  EXPECT_EQ(RunJson(calling + Words{"--batch-file", "-"}, line.dump())["tool_calls"],
            alone["tool_calls"]);

  EXPECT_EQ(Generate({"--chat-template", Write("t.jinja", "{{ word }}"), "--batch-file", "-"},
                     R"({"prompt": "a", "template_arguments": {"word": "Yo"}})")["logprobs"],
            Generate({"--raw", "-p", "Yo"})["logprobs"]);
}

TEST_F(BatchTest, APipesLineIsAnsweredBeforeTheNextComes) {
  Pipe requests("{\"prompt\": \"a\"}\n");
  Pipe results;
  const pid_t process =
      Start(Tokens("2") + Words{"--batch-file", "-"}, requests.path(), results.writer());
  results.AwaitOutput();
  EXPECT_EQ(Json::parse(results.Take())["line"], 1);
  requests.CloseWriter();
  EXPECT_EQ(Finish(process).status, 0);
}

TEST_F(BatchTest, ResumesWhereverItWasInterrupted) {
  const std::string requests = "{\"prompt\": \"a\", \"n\": 2}\n\n{oops\n{\"prompt\": \"b\"}\n";
  const Words words =
      Tokens("2") + Words{"--batch-file", Write("batch", requests), "--resume", Path("results")};
  ASSERT_EQ(Run(words).status, 0);
  const std::string whole = ReadBytes(Path("results"));
  ASSERT_EQ(Lines(whole).size(), 4);
  const size_t second = whole.find('\n') + 1;
  for (const size_t size : {size_t{20}, second, second + 3, whole.size() - 1, whole.size()}) {
    Write("results", whole.substr(0, size));
    EXPECT_EQ(Run(words).status, 0);
    EXPECT_EQ(ReadBytes(Path("results")), whole);
  }
  EXPECT_THAT(Run(words).err, HasSubstr("4 results were there already"));
  Write("batch", "{\"prompt\": \"other\", \"n\": 2}\n");
  ExpectRefusal(words, 1, "line 1 of " + Path("results"));
  EXPECT_EQ(ReadBytes(Path("results")), whole);
}

}  // namespace

}  // namespace isofuse::testing
