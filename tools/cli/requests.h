// The JSON that users write: conversations and the lines of a batch file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/cli/prompt.h"

namespace isofuse::tools::cli {

// Gives at least one message.
std::vector<Message> ParseMessages(std::string_view json);

struct BatchLine {
  std::string id_json;  // The caller's own name for the line, if any.
  Prompt prompt;
  GenerateOptions options;
  std::string system;
  bool raw = false;
};

// Overwrites what the line gives. If it throws, `line` has its id all the same.
void ParseBatchLine(std::string_view json, BatchLine& line);

}  // namespace isofuse::tools::cli
