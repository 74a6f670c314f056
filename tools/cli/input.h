#pragma once

#include <string>
#include <vector>

#include "tools/cli/arguments.h"
#include "tools/requests/prompt.h"

namespace isofuse::tools::cli {

// The text in the file of an option, or nothing if `path` is empty.
std::string ReadOptionalText(const std::string& path);

Prompt ReadPrompt(const InputArguments& input);
// From a file with a JSON array of strings.
std::vector<std::string> ReadTexts(const std::string& path);
ChatFormat ReadChatFormat(const TemplateArguments& arguments);

}  // namespace isofuse::tools::cli
