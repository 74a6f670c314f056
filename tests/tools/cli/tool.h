#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/models/fixtures.h"

namespace isofuse::testing {

using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right);

struct Outcome {
  int status = 0;  // As a shell reports it: 128 + N for signal N.
  std::string out;
  std::string err;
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

  const std::string llama_ = FixtureModel("llama");  // Has a tokenizer and a ChatML template.
  const std::string no_vocabulary_ = FixtureModel("layouts/aligned-16.gguf");

 private:
  ScratchFolder scratch_;
};

}  // namespace isofuse::testing
