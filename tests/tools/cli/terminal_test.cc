// run-model on a terminal: the chat, and what reaches the screen.
#include <fcntl.h>
#include <poll.h>
#include <termios.h>

#include <csignal>
#include <cstdlib>

#include "tests/tools/cli/tool.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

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

  int descriptor() const { return held_open_; }

  // What is shown up to `text`.
  std::string Await(const std::string& text) const {
    std::string shown;
    pollfd screen = {master_, POLLIN};
    for (char byte = 0; !shown.ends_with(text); shown += byte) {
      if (poll(&screen, 1, 30'000) != 1 || read(master_, &byte, 1) != 1) {
        throw std::runtime_error("no '" + text + "' in: " + shown);
      }
    }
    return shown;
  }

  // Waits for `text` on the screen, and then for a line editor to take over the keys.
  void AwaitEditor(const std::string& text) const {
    Await(text);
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

class TerminalTest : public ToolTest {
 protected:
  // Enters each of `turns` at a prompt of its own, and gives the replies.
  std::vector<Json> Converse(const Words& words, const Words& turns) {
    const Terminal terminal;
    const pid_t process =
        Start(Tokens("8") + words + Words{"--json"}, terminal.path(), -1, terminal.path());
    for (const std::string& keys : turns + Words{"\x04"}) {
      screen_ += terminal.Await("\x1b[?2004h");
      terminal.AwaitEditor("> ");
      terminal.Type(keys);
    }
    const Outcome chat = Finish(process);
    EXPECT_EQ(chat.status, 0);
    return Lines(chat.out);
  }

  std::string screen_;
};

TEST_F(TerminalTest, ChatsOnATerminalAndAcrossRuns) {
  const std::string file = Path("session");
  const Json first = Generate({"-p", "Hi", "--save-session", file});
  const Json second = Generate(
      Conversation({Turn("user", "Hi"), Turn("assistant", first["text"]), Turn("user", "a\nb")}));
  EXPECT_EQ(Generate({"-p", "a\nb", "--load-session", file}), second);

  EXPECT_THAT(Converse({}, {"Hi\n", "\n", "a\\\nb\n"}), ElementsAre(first, second));
}

TEST_F(TerminalTest, PastedLinesAreOneTurn) {
  EXPECT_THAT(Converse({}, {"a\n\tb\n\nc\n"}), ElementsAre(Generate({"-p", "a\n\tb\n\nc"})));
  EXPECT_THAT(Converse({}, {"\x1b[200~a\\\r\tb\r\x1b[201~?\r"}),
              ElementsAre(Generate({"-p", "a\\\n\tb\n?"})));
}

TEST_F(TerminalTest, AFullContextNamesItsOptionAndCanBeCleared) {
  const Words small = {"--system", "Be brief.", "--context", "64"};
  const Json first = Generate(small + Words{"-p", "Hi"});
  EXPECT_THAT(Converse(small, {"Hi\n", std::string(40, '?') + "\n", "/clear\n", "Hi\n"}),
              ElementsAre(first, first));
  EXPECT_THAT(screen_, ::testing::ContainsRegex("--context.*Type /clear"));
}

TEST_F(TerminalTest, ControlCharactersAreSpelledOutOnATerminalAlone) {
  const std::string text = "a\x1b[2J\xC2\x9B\x7F\tb";
  const std::string ids = Run({"tokenize", llama_, "-p", text}).out;
  const Words decode = {"tokenize", llama_, "--token-ids", ids};
  EXPECT_THAT(Run(decode).out, HasSubstr(text));
  const Terminal terminal;
  const auto shown = [&](const Words& words) {
    Finish(Start(words, "/dev/null", terminal.descriptor(), terminal.path()));
    return terminal.Await("\n");
  };
  EXPECT_THAT(shown(decode), HasSubstr("a\\u001b[2J\\u009b\\u007f\tb"));
  const std::string json = shown(decode + Words{"--json"});
  EXPECT_THAT(json, Not(HasSubstr("\xC2\x9B")));
  EXPECT_EQ(Json::parse(json), RunJson(decode));
  EXPECT_THAT(shown({llama_, "-f", "\x1b]0;\x9B\xC2\x9B"}), HasSubstr("\\u001b]0;\\x9b\\u009b"));

  const std::string escape = RunJson({"tokenize", llama_, "-p", "\x1b"})["tokens"].back().dump();
  const Words reply = Tokens("2") + Words{"-p", "Hi", "--logit-bias", escape + "=100"};
  EXPECT_EQ(Run(reply).out, "\x1b\x1b\n");
  EXPECT_THAT(shown(reply), HasSubstr("\\u001b\\u001b"));
}

TEST_F(TerminalTest, TheChatEditsLinesAndRecallsThem) {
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
  EXPECT_THAT(Lines(chat.out), ElementsAre(first, second));
}

TEST_F(TerminalTest, CtrlCStopsAReplyButNotTheChat) {
  const Terminal terminal("Hi\n\x04");
  Pipe pipe;
  pipe.Clog();
  const pid_t process = Start({llama_, "--logit-bias", "263=100"}, terminal.path(), pipe.writer());
  pipe.CloseWriter();
  pipe.AwaitOutput();
  kill(process, SIGINT);
  EXPECT_THAT(pipe.Drain(), ::testing::MatchesRegex("(he){1,6}\n"));
  EXPECT_EQ(Finish(process).status, 0);
}

}  // namespace
}  // namespace isofuse::testing
