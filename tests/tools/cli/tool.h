#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/models/fixtures.h"

namespace isofuse::testing {

using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right);

std::vector<nlohmann::json> Lines(const std::string& text);

class Pipe {
 public:
  explicit Pipe(const std::string& bytes = "");
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  // For a child to open, before it loses this process's descriptors.
  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }
  int writer() const { return ends_[1]; }
  void CloseReader() { close(std::exchange(ends_[0], -1)); }
  void CloseWriter() { close(std::exchange(ends_[1], -1)); }

  // Fills it but for a few bytes, so that a reply stalls in it.
  void Clog();
  // Waits until more than the clog is in it.
  void AwaitOutput() const;
  // What it holds now, past the clog.
  std::string Take() const;
  // Likewise, up to the writer's end.
  std::string Drain() const;

 private:
  int held() const;

  std::array<int, 2> ends_{};
  int clog_ = 0;
};

struct Outcome {
  int status = 0;  // As a shell reports it: 128 + N for signal N.
  std::string out;
  std::string err;
  long peak_bytes = 0;
};

// Runs the run-model that lies beside this test program.
class ToolTest : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return scratch_.path() / name; }
  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const {
    return scratch_.Write(name, bytes);
  }

  // Standard input is the file `input`. Standard output is kept unless `output` is a descriptor,
  // and standard error unless `errors` is a file.
  pid_t Start(Words words, const std::string& input, int output = -1,
              const std::string& errors = "") const;
  Outcome Finish(pid_t process) const;

  Outcome Run(const Words& words, const std::string& input = "") const;
  nlohmann::json RunJson(const Words& words, const std::string& input = "") const;
  // Expects `status`, no output, and one line on stderr that holds `cause`.
  void ExpectRefusal(const Words& words, int status, const std::string& cause) const;

  Words Tokens(const std::string& count) const { return {llama_, "--ignore-eos", "-n", count}; }
  nlohmann::json Generate(const Words& words, const std::string& input = "") const {
    return RunJson(Tokens("8") + words, input);
  }
  Words Conversation(const nlohmann::json& messages) const {
    return {"--messages", Write("messages.json", messages.dump())};
  }
  static nlohmann::json Turn(const std::string& role, const nlohmann::json& content) {
    return {{"role", role}, {"content", content}};
  }

  const std::string llama_ = FixtureModel("llama");  // Has a tokenizer and a ChatML template.
  const std::string no_vocabulary_ = FixtureModel("layouts/aligned-16.gguf");

 private:
  ScratchFolder scratch_;
};

}  // namespace isofuse::testing
