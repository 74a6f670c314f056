#pragma once

#include <string>

#include "tools/cli/arguments.h"
#include "tools/requests/prompt.h"

namespace isofuse::tools::cli {

// The text in the file of an option, or nothing if `path` is empty.
std::string ReadOptionalText(const std::string& path);

Prompt ReadPrompt(const InputArguments& input);
ChatFormat ReadChatFormat(const TemplateArguments& arguments);

}  // namespace isofuse::tools::cli
