// What run-model writes to files, and that it loses none.
#include <fcntl.h>

#include <csignal>

#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;

using FilesTest = ToolTest;

TEST_F(FilesTest, AnOutputReplacesNoInputAndNoFileOfAnotherKind) {
  const std::string weights = ReadBytes(no_vocabulary_);
  const std::string model = Write("model.gguf", weights);
  const std::string notes = Write("notes.txt", "Keep this.");
  std::filesystem::create_symlink(model, Path("link"));
  std::filesystem::create_hard_link(model, Path("alias"));
  for (const Words& words : {Words{model, "--token-ids", "1", "-n", "1", "--save-session"},
                             Words{"score", model, "--token-ids", "1", "--logits-out"},
                             Words{"inspect", model, "--plan-out"}}) {
    for (const std::string& alias : {model, Path("link"), Path("alias")}) {
      ExpectRefusal(words + Words{alias}, 1, "is an input");
    }
    ExpectRefusal(words + Words{notes}, 1, "so it is not replaced");
    ExpectRefusal(words + Words{Path("missing/file")}, 1, "No such file");
    ExpectRefusal(words + Words{notes + "/file"}, 1, "Not a directory");
    ExpectRefusal(words + Words{Path("")}, 1, "not a regular file");
    ExpectRefusal(words + Words{Path("stdout")}, 1, "standard output goes there too");
    ExpectRefusal(words + Words{""}, 2, "needs a file's name");
    const std::string output = Write("output", "");
    for (int run = 0; run < 2; ++run) EXPECT_EQ(Run(words + Words{output}).status, 0);
    EXPECT_NE(ReadBytes(output), "");
  }
  ExpectRefusal({llama_, "-f", notes, "--save-session", notes}, 1, "is an input");
  ExpectRefusal({"score", llama_, "--logits-out", Path("stdin")}, 1, "is an input");
  EXPECT_EQ(ReadBytes(model), weights);
  EXPECT_EQ(ReadBytes(notes), "Keep this.");
}

TEST_F(FilesTest, ARefusedCommandLeavesAnEarlierOutputAlone) {
  for (const Words& words : {Words{"score", llama_, "--logits-out", Path("file")},
                             Tokens("1") + Words{"--save-session", Path("file")}}) {
    std::filesystem::remove(Path("file"));
    ASSERT_EQ(Run(words + Words{"-p", "Hi"}).status, 0);
    const std::string earlier = ReadBytes(Path("file"));
    ExpectRefusal(words + Words{"-p", std::string(99, '?'), "--context", "32"}, 1, "context");
    EXPECT_EQ(ReadBytes(Path("file")), earlier);
  }
}

TEST_F(FilesTest, AChatsSnapshotKeepsItsMessagesAndItsFormat) {
  const Words format = {"--tools",
                        Write("tools.json", R"([{"type": "function", "function": {"name": "f"}}])"),
                        "--date",
                        "2001-02-03",
                        "--chat-template",
                        Write("t.jinja",
                              "{{ tools[0].function.name }}{{ strftime_now('%Y') }}"
                              "{% for m in messages %}[{{ m.content }}]{% endfor %}[")};
  const Words plain = {"--logit-bias", "74=100"};  // Token 74 is "h".
  const Words reuse = plain + Words{"--load-session", Path("s"), "--save-session", Path("s")};
  Generate(format + plain + Words{"-p", "Hi", "--save-session", Path("s")});
  Generate(reuse + Words{"-p", ""});
  ExpectRefusal(Tokens("1") + reuse + Words{"--raw", "-p", "a"}, 1, "messages would be lost");
  EXPECT_EQ(Generate(reuse + Words{"-p", "Yo"}),
            Generate(plain + Words{"--raw", "-p", "f2001[Hi][" + std::string(16, 'h') + "][Yo]["}));
}

TEST_F(FilesTest, ASaveHappensHoweverTheReplyEnds) {
  const Words endless = {llama_,           "-p",           "Remember me", "--logit-bias", "263=100",
                         "--save-session", Path("session")};
  const auto expect_saved = [&](pid_t process, int status) {
    EXPECT_EQ(Finish(process).status, status);
    EXPECT_THAT(ReadBytes(Path("session")), HasSubstr("Remember me"));
    Generate({"-p", "Go on", "--load-session", Path("session")});
    std::filesystem::remove(Path("session"));
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Pipe stalled;
    stalled.Clog();
    const pid_t process = Start(endless, "/dev/null", stalled.writer());
    stalled.CloseWriter();
    stalled.AwaitOutput();
    kill(process, signal);
    stalled.Drain();
    expect_saved(process, 128 + signal);
  }
  Pipe closed;
  closed.CloseReader();
  expect_saved(Start(endless, "/dev/null", closed.writer()), 0);
  const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
  expect_saved(Start(endless, "/dev/null", full), 1);
  close(full);
}

}  // namespace
}  // namespace isofuse::testing
