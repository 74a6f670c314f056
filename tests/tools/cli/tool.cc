#include "tests/tools/cli/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>

namespace isofuse::testing {

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::vector<nlohmann::json> Lines(const std::string& text) {
  std::vector<nlohmann::json> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(nlohmann::json::parse(line));
  return lines;
}

Pipe::Pipe(const std::string& bytes) {
  EXPECT_EQ(pipe2(ends_.data(), O_CLOEXEC), 0);
  fcntl(ends_[1], F_SETPIPE_SZ, bytes.size());
  EXPECT_EQ(write(ends_[1], bytes.data(), bytes.size()), bytes.size());
}

Pipe::~Pipe() {
  CloseReader();
  CloseWriter();
}

void Pipe::Clog() {
  clog_ = fcntl(ends_[1], F_GETPIPE_SZ) - 8;
  EXPECT_EQ(write(ends_[1], std::string(clog_, ' ').data(), clog_), clog_);
}

void Pipe::AwaitOutput() const {
  for (int tries = 0; held() <= clog_ && tries < 3000; ++tries) usleep(10'000);
}

std::string Pipe::Take() const {
  std::string bytes(held(), '\0');
  EXPECT_EQ(read(ends_[0], bytes.data(), bytes.size()), bytes.size());
  return bytes.substr(clog_);
}

std::string Pipe::Drain() const {
  std::string bytes;
  for (char byte = 0; read(ends_[0], &byte, 1) == 1;) bytes += byte;
  return bytes.substr(clog_);
}

int Pipe::held() const {
  int bytes = 0;
  ioctl(ends_[0], FIONREAD, &bytes);
  return bytes;
}

pid_t ToolTest::Start(Words words, const std::string& input, int output,
                      const std::string& errors) const {
  words.insert(words.begin(),
               std::filesystem::canonical("/proc/self/exe").replace_filename("run-model"));
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, input.c_str(), O_RDONLY | O_NOCTTY, 0);
  posix_spawn_file_actions_addopen(&files, 1, Write("stdout", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, 2, Write("stderr", "").c_str(), O_WRONLY, 0);
  if (!errors.empty()) {
    posix_spawn_file_actions_addopen(&files, 2, errors.c_str(), O_RDWR | O_NOCTTY, 0);
  }
  if (output >= 0) posix_spawn_file_actions_adddup2(&files, output, 1);
  // A test that runs in the background has inherited ignored signals.
  for (const int signal : {SIGINT, SIGHUP}) std::signal(signal, SIG_DFL);
  pid_t process = 0;
  if (posix_spawn(&process, argv[0], &files, nullptr, argv.data(), environ) != 0) {
    throw std::runtime_error("cannot start " + words[0]);
  }
  posix_spawn_file_actions_destroy(&files);
  return process;
}

Outcome ToolTest::Finish(pid_t process) const {
  int status = 0;
  rusage usage = {};
  EXPECT_EQ(wait4(process, &status, 0, &usage), process);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          ReadBytes(Path("stdout")), ReadBytes(Path("stderr")), usage.ru_maxrss * 1024};
}

Outcome ToolTest::Run(const Words& words, const std::string& input) const {
  return Finish(Start(words, Write("stdin", input)));
}

nlohmann::json ToolTest::RunJson(const Words& words, const std::string& input) const {
  const Outcome outcome = Run(words + Words{"--json"}, input);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

void ToolTest::ExpectRefusal(const Words& words, int status, const std::string& cause) const {
  SCOPED_TRACE(::testing::PrintToString(words));
  const Outcome outcome = Run(words);
  EXPECT_EQ(outcome.status, status);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

}  // namespace isofuse::testing
