#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "tools/cli/arguments.h"
#include "tools/common/descriptor.h"
#include "tools/requests/prompt.h"
#include "tools/requests/task.h"

namespace isofuse::tools::cli {

struct BatchLine : Task {
  int number = 0;
  uint64_t hash = 0;  // Of its text.
  Prompt prompt;
  std::string system;
  bool raw = false;
  Json::Fields passed_on;  // The caller's own fields.
  std::string error;       // Why it cannot be answered.
};

// What one result is for.
struct Sample {
  size_t place = 0;  // Among all results.
  int index = 0;     // Among its line's.
  std::shared_ptr<const BatchLine> line;
};

// A batch file, read as far as it is needed. Any thread may ask for the next sample.
class BatchInput {
 public:
  // The command line gives each line's defaults.
  explicit BatchInput(const Arguments& arguments);

  // Nothing at the end of the file, or once `stop` is triggered.
  std::optional<Sample> Next(const std::stop_token& stop = {});

 private:
  std::optional<std::string> ReadLine(const std::stop_token& stop);
  bool AdvanceLine(const std::stop_token& stop);

  std::string name_;
  Descriptor file_;
  BatchLine defaults_;
  std::mutex mutex_;
  std::string_view unread_;  // Of the file's last piece.
  int lines_ = 0;
  Sample next_;
};

}  // namespace isofuse::tools::cli
